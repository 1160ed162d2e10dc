"""Messenger's and Instagram's `message_1.json`, and Messenger's download of encrypted chats."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from training.data.readers import nested
from training.data.readers.exports import ExportedMessage, conversations
from training.data.readers.notices import MEDIA, SERVICE
from training.data.readers.source import BrokenRow, Item, Skipped, Source

_SIGN = re.compile(r'"sender(?:_name|Name)"\s*:')
_TIME = re.compile(r'"(?:timestamp_ms|participants)"\s*:')
_NOT_TYPED = ("is_unsent", "isUnsent", "call_duration", "share", "sticker")
_ATTACHMENT = re.compile(
    r".{1,60} (?:sent (?:an? |\d+ )(?:attachment|photo|video|link|sticker|GIF|voice message)s?"
    r"|sent a (?:live )?location|shared a (?:story|post|reel)|unsent a message)\.?"
)
_SERVICE = re.compile(
    r"(?:.{1,60} )?(?:[Ll]iked a message|[Rr]eacted \S{1,9} to your message) ?\.?"
    r"|You are now connected on Messenger\.?|Say hi to your new Facebook friend.{0,80}"
    r"|The (?:video )?(?:call|chat) ended\.|(?!I ).{1,60} (?:named the group|changed the (?:group|"
    r"chat theme|theme)|set (?:the|your|h\w\w own) (?:nickname|emoji|quick reaction)|left the group"
    r"|(?:started|joined) (?:an? |the )(?:video |audio )?(?:call|chat)|missed (?:a|your) call"
    r"|added .{1,80} to the group|pinned a message).{0,100}\."
)


def recognises(source: Source) -> bool:
    head = source.head
    signed = _SIGN.search(head) and _TIME.search(head) and '"messages"' in head
    return bool(signed) and head.lstrip().startswith("{") and source.suffix != ".jsonl"


def _mended(text: str) -> str:
    """Meta writes each byte of a character's UTF-8 as a character of its own."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _message(row: Any) -> ExportedMessage | None:
    """None for a service line."""
    text = _mended(row.get("content") or row.get("text") or "")
    if row.get("type") in ("Subscribe", "Unsubscribe") or _SERVICE.fullmatch(text):
        return None
    if any(row.get(key) for key in _NOT_TYPED) or _ATTACHMENT.fullmatch(text):
        text = ""
    time = float(row["timestamp_ms"] if "timestamp_ms" in row else row["timestamp"]) / 1000
    return ExportedMessage(time, _mended(row.get("sender_name") or row["senderName"]), text)


def read(source: Source) -> Iterator[Item]:
    for _, rows in nested.lists(source, nested.json_events(source), ("messages",).__eq__):
        messages: list[ExportedMessage] = []
        for number, row in enumerate(rows, 1):
            try:
                message = _message(row)
            except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
                yield BrokenRow(source.file.name, f"message {number}", "it has no time or sender")
                messages += [ExportedMessage(last.time, "", "") for last in messages[-1:]]
                continue
            if not (message and message.text):
                yield Skipped(MEDIA if message else SERVICE)
            messages += [message] if message else []
        if messages and messages[0].time >= messages[-1].time:
            messages.reverse()  # so that two of the same time are in order too
        yield from conversations(sorted(messages, key=lambda message: message.time))
