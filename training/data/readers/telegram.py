"""Telegram Desktop's `result.json`, for one chat or for a whole account."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from training.data.readers import nested
from training.data.readers.exports import ExportedMessage, conversations
from training.data.readers.source import BrokenRow, Item, Skipped, Source

_CHATS = {("messages",), ("chats", "list", "messages"), ("left_chats", "list", "messages")}
_SIGN = re.compile(
    r'"(?:date_unixtime|personal_information|frequent_contacts|left_chats|from_id)"\s*:'
    r'|"chats"\s*:\s*\{|"type"\s*:\s*"(?:personal_chat|(?:private|public)_\w*group)"'
    r'|"about"\s*:\s*"Here is the data you requested'
)
_OLD_SIGNS = [re.compile(rf'"{key}"\s*:') for key in ("messages", "type", "date", "from")]


def recognises(source: Source) -> bool:
    head = source.head
    signed = _SIGN.search(head) or all(sign.search(head) for sign in _OLD_SIGNS)
    return bool(signed) and head.lstrip().startswith("{") and source.suffix != ".jsonl"


def _message(row: Any, topics: set[int]) -> ExportedMessage:
    text = row.get("text", "")
    if not isinstance(text, str):
        text = "".join(part if isinstance(part, str) else part["text"] for part in text)
    if "forwarded_from" in row or "via_bot" in row:  # not the sender's own words
        text = ""
    if "date_unixtime" in row:
        time = int(row["date_unixtime"])
    else:
        time = int(datetime.fromisoformat(row["date"]).replace(tzinfo=UTC).timestamp())
    number, answers = (
        None if row.get(key) is None else int(row[key]) for key in ("id", "reply_to_message_id")
    )
    if "reply_to_peer_id" in row:
        answers = -1  # a message of another chat, whose number means nothing here
    author = str(row.get("from") or row.get("from_id") or "Deleted account")
    message = ExportedMessage(float(time), author, text, number, answers)
    message.account = str(row.get("from_id") or "")
    # In a forum, a message that answers nobody points at the line that opened its topic.
    if answers in topics:
        message.answers, message.topic = None, answers
    return message


def _chat(source: Source, place: str, rows: Iterable[Any]) -> Iterator[Item]:
    messages: list[ExportedMessage] = []
    topics: set[int] = set()
    for number, row in enumerate(rows, 1):
        try:
            if row.get("type", "message") != "message":
                if row.get("action") == "topic_created":
                    topics.add(row["id"])
                yield Skipped("service lines")
                continue
            messages.append(_message(row, topics))
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            yield BrokenRow(
                source.file.name, f"message {number} of {place}", "it has no date or text"
            )
            if messages:
                messages.append(ExportedMessage(messages[-1].time, "", ""))
        else:
            if not messages[-1].text:
                yield Skipped("media and forwarded messages")
    yield from conversations(messages)


def read(source: Source) -> Iterator[Item]:
    chats = nested.lists(source, nested.json_events(source), _CHATS.__contains__)
    for number, (_, rows) in enumerate(chats, 1):
        yield from _chat(source, f"chat {number}", rows)
