"""Texts that say where they came from. Letters, digits and spaces pass both platforms unchanged."""

import re
import zlib
from typing import NamedTuple

_TAG = re.compile(r"\b([a-z]\d+)x(\d+)\b")
_REPLY = re.compile(r"(\w+) (\w+) answers (.+) after (.*?) ?hash (\w+)")


class Tag(NamedTuple):
    """Names a message: its chat, and its place among that chat's messages."""

    chat: str
    number: int

    def __str__(self):
        return f"{self.chat}x{self.number}"


def tags(*texts):
    return tuple(Tag(chat, int(number)) for chat, number in _TAG.findall(" ".join(texts)))


def digest(replies):
    return f"{zlib.crc32(' '.join(replies).encode()):x}"


class Trace(NamedTuple):
    """A reply."""

    model: str
    stamp: str
    """Differs for each answer that is worked out, so a second answer is told from a second send."""
    answers: tuple[Tag, ...]
    history: tuple[Tag, ...]
    """The people's side of the history that the model saw."""
    replies: str
    """A digest of the bot's side."""

    @classmethod
    def of(cls, model, stamp, turns):
        return cls(model, stamp, tags(turns[-1]), tags(*turns[:-1:2]), digest(turns[1::2]))

    @classmethod
    def parse(cls, text):
        if not (found := _REPLY.fullmatch(text)):
            return None
        model, stamp, answers, history, replies = found.groups()
        return cls(model, stamp, tags(answers), tags(history), replies)

    def __str__(self):
        words = [self.model, self.stamp, "answers", *self.answers, "after", *self.history]
        return " ".join(map(str, [*words, "hash", self.replies]))
