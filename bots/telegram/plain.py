"""Rewrites an update into the few forms that the adapter reads, before the library parses it.

The library knows no rich messages, and fails on a member who lacks the newest of the rights.
"""

from collections.abc import Iterable, Iterator
from typing import Any

Json = dict[str, Any]
Piece = tuple[str, list[Json]]
"""A text with its entities."""
_ENTITY_TYPES = ("mention", "text_mention", "bot_command")
_INLINE = ("text", "alternative_text", "expression")
_NESTED = ("summary", "blocks", "items", "cells", "caption", "credit")


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _inline(text: Any) -> Iterator[Piece]:
    """The pieces of a RichText."""
    if isinstance(text, str):
        yield text, []
    elif isinstance(text, list):
        for part in text:
            yield from _inline(part)
    elif isinstance(text, dict):
        pieces = _inline([text.get(field) for field in _INLINE])
        if text.get("type") in _ENTITY_TYPES:
            words = "".join(words for words, _ in pieces)
            entity = {field: text[field] for field in ("type", "user") if field in text}
            yield words, [{**entity, "offset": 0, "length": _units(words)}]
        else:
            yield from pieces


def _lines(block: Any) -> Iterator[list[Piece]]:
    """Goes by the names of fields, so a kind of block that is added later is read as well."""
    if isinstance(block, list):
        for part in block:
            yield from _lines(part)
    elif isinstance(block, dict):
        yield list(_inline(block))
        texts = ("summary", "credit", "caption" if block.get("type") == "table" else "")
        for field in _NESTED:
            inner = block.get(field)
            yield from [list(_inline(inner))] if field in texts else _lines(inner)


def _as_text(lines: Iterable[list[Piece]]) -> Json:
    parts, entities, offset = [], [], 0
    for line in filter(None, lines):
        for words, marked in [*line, ("\n", [])]:
            entities += [{**entity, "offset": offset + entity["offset"]} for entity in marked]
            parts.append(words)
            offset += _units(words)
    # Never empty, so that one with only pictures is not taken for a service message.
    return {"text": "".join(parts) or " ", "entities": entities}


def _message(message: Json) -> Json:
    if quoted := message.get("reply_to_message"):
        message = {**message, "reply_to_message": _message(quoted)}
    if rich := message.get("rich_message"):
        return {**message, **_as_text(_lines(rich))}
    if checklist := message.get("checklist"):
        title = (checklist["title"], checklist.get("title_entities", []))
        tasks = [(task["text"], task.get("text_entities", [])) for task in checklist["tasks"]]
        return {**message, **_as_text([piece] for piece in [title, *tasks])}
    return message


def _member(member: Json) -> Json:
    gone = member["status"] in ("left", "kicked") or member.get("is_member") is False
    return {"status": "left" if gone else "member", "user": member["user"]}


def simplified(update: Json) -> Json:
    if message := update.get("message"):
        return {**update, "message": _message(message)}
    if change := update.get("my_chat_member"):
        members = {name: _member(change[name]) for name in ("old_chat_member", "new_chat_member")}
        return {**update, "my_chat_member": {**change, **members}}
    return update
