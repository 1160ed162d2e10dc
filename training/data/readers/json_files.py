"""JSON Lines, one dialogue a line; and JSON or YAML (ChatterBot) documents of dialogues."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from training.data.dialogues import Dialogue, dialogue_from, parse_json
from training.data.readers import nested
from training.data.readers.source import BrokenRow, Item, Source, mostly
from training.data.readers.turns import attributed, kind_of

_TURN_LISTS = ("turns", "messages", "conversations", "conversation", "dialog", "dialogue")
_TEXTS = ("content", "value", "text", "utterance")
_SPEAKERS = ("role", "from", "speaker", "name")

_LABELS = {"categories", "tags"}
_START = re.compile(r'\s*(?:\[\s*[\[{"]|\{\s*")')
_WHOLE_ROW = re.compile(r"(?:\[\s*[\[{\"]|\{).*[\]}]")


def _first(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_turn(value: object) -> bool:
    if isinstance(value, dict):
        return any(key in value for key in _TEXTS) and any(key in value for key in _SPEAKERS)
    return isinstance(value, str)


def _message(message: object) -> tuple[str, str]:
    if not (isinstance(message, dict) and any(key in message for key in _TEXTS)):
        raise ValueError("one of its turns has no text")
    text = _first(message, _TEXTS)
    if isinstance(text, list):  # parts, of which some may be pictures
        parts = [part.get("text") if isinstance(part, dict) else part for part in text]
        text = " ".join(part for part in parts if isinstance(part, str))
    if not isinstance(text, str | None):
        raise ValueError("one of its turns is not text")
    speaker = _first(message, _SPEAKERS)
    return "" if speaker is None else str(speaker), text or ""


def _pair(fields: dict[str, Any]) -> Dialogue:
    """A question may come in parts, as an instruction and its input do."""
    questions = [text for key, text in fields.items() if kind_of(key) == "question"]
    answers = [text for key, text in fields.items() if kind_of(key) == "answer"]
    if not questions or len(answers) != 1:
        raise ValueError('it has no "turns" or "messages", nor a "question" with one "answer"')
    if not all(isinstance(text, str) for text in questions + answers):
        raise ValueError("its question or answer is not text")
    return Dialogue((" ".join(questions).strip(), answers[0]), (1,))


def _dialogue(value: object) -> Dialogue:
    """Raises ValueError, saying what is wrong with the value."""
    fields = value if isinstance(value, dict) else {}
    turns = _first(fields, _TURN_LISTS) if fields else value
    if fields and turns is None:
        return _pair(fields)
    if isinstance(turns, list) and turns and isinstance(turns[0], dict):
        return attributed(map(_message, turns))
    return dialogue_from({**fields, "turns": turns})


def _is_dialogue(line: str) -> bool:
    try:
        _dialogue(parse_json(line))
    except ValueError:
        return False
    return True


def recognises_lines(source: Source) -> bool:
    """By content before name, since each kind is often saved under the other's ending."""
    lines = source.first_lines[:100]
    named = source.suffix in (".jsonl", ".ndjson")
    if not lines or lines[0] in ("[", "{"):
        return False
    if len(lines) == 1 and _START.match(lines[0]) and not _is_dialogue(lines[0]):
        return named and not lines[0].startswith(("[[", "[{"))
    return named or mostly([bool(_WHOLE_ROW.fullmatch(line)) for line in lines])


def recognises_document(source: Source) -> bool:
    return source.suffix == ".json" or bool(_START.match(source.head))


def recognises_yaml(source: Source) -> bool:
    return source.suffix in (".yml", ".yaml") or "conversations:" in source.first_lines


def read_lines(source: Source) -> Iterator[Item]:
    for number, line in source.lines():
        if line.strip():
            try:
                yield _dialogue(parse_json(line))
            except ValueError as error:
                yield source.broken(number, str(error))


def read_document(
    source: Source, parse: Callable[[Source], Iterable[nested.Event]]
) -> Iterator[Item]:
    """The document is a list of dialogues, or holds such lists by name, or is one dialogue."""

    def checked(value: object, place: str) -> Item:
        try:
            return _dialogue(value)
        except ValueError as error:
            return BrokenRow(source.file.name, place, str(error))

    def wanted(keys: nested.Keys) -> bool:
        return len(keys) < 2 and _LABELS.isdisjoint(keys)

    for keys, values in nested.lists(source, parse(source), wanted):
        name = "".join(keys)[:40] or "the list"
        loose, whole = [], False
        for number, value in enumerate(values, 1):
            if _is_turn(value):
                loose.append((number, value))
            else:
                whole = True
                yield checked(value, f"item {number} of {name}")
        if whole:
            for number, _ in loose:
                yield BrokenRow(source.file.name, f"item {number} of {name}", "it is a lone turn")
        elif not keys or name in _TURN_LISTS:
            yield checked([value for _, value in loose], name)
