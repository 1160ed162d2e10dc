"""Words the book's reply to a turn: its answers, a name, "Did you mean", or that it cannot say."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engine.replies.book.entry import Entry
from engine.replies.book.lookup import Lookup, Part
from engine.replies.book.names import Introduction, introduction, name_probe
from engine.replies.book.wording import after_yes, asks_name, is_no, without_name
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.blocklist import Blocklist
from engine.text.language import last_language

_LINES = tomllib.loads(Path(__file__).with_name("lines.toml").read_text("utf-8"))
_SUGGESTIONS = [
    re.compile("(?:^|\n)" + re.escape(lines["did_you_mean"]).replace(r"\{\}", "(.+)") + "$", re.S)
    for lines in _LINES.values()
]
_ASKS_NAME = {lines["no_own_name"] for lines in _LINES.values()}
_HAS_NO_NAME = re.compile(
    r"(?:don't|do not) have a name|\bno name(?: yet|,|s or titles)|call me whatever|nameless"
    r"|put me down as|my name is\b|(?:我|还|暂时)(?:还)?没有?名字|没人给我起名|叫我机器人就",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Manner:
    """The settings of the same names."""

    name: str = ""
    unsure: str = ""
    small_talk: bool = True

    def bare(self, text: str) -> str:
        return without_name(text, self.name)

    def name_in_place_of(self, small_talk: str, turns: Sequence[str]) -> str | None:
        """A bot with a name must not say that it has none, or another."""
        if self.name and _HAS_NO_NAME.search(small_talk):
            return str(_LINES[last_language(turns) or "en"]["bot_name"].format(self.name))
        return None


class Asked(NamedTuple):
    text: str
    burst: Sequence[str]
    """The messages that it joins."""
    turns: Sequence[str]
    """This person's, with the replies to them."""
    said_before: Sequence[str]
    """Their messages from before those."""


class BookReply(NamedTuple):
    text: str
    is_sure: bool = True
    missed: bool = False
    as_written: bool = False
    confirms: bool = False


class Replier:
    """For one person's turn."""

    def __init__(self, lookup: Lookup, manner: Manner, blocklist: Blocklist, asked: Asked) -> None:
        self._lookup, self._manner, self._blocklist, self._asked = lookup, manner, blocklist, asked
        self._text, self._turns = manner.bare(asked.text), asked.turns
        self._lines = _LINES[last_language(asked.turns) or "en"]

    def texts(self) -> Iterator[str]:
        return self._lookup.texts(self._text)

    def exact(self) -> BookReply | None:
        """The answer to this very question."""
        entry = self._lookup.exact(self._asked.text) or self._lookup.exact(self._text)
        return BookReply(entry.answer, as_written=True) if entry else None

    def reply(self, overheard: bool, greets: bool = True) -> BookReply | None:
        """None leaves the turn to small talk; or, if it was only overheard, unanswered."""
        if found := self._confirmed(self._text) or self.exact():
            return found
        bare, manner = self._manner.bare, self._manner
        earlier = bare(self._turns[-3]) if self._turns[2:] else ""
        parts = self._lookup.parts(self._text, list(map(bare, self._asked.burst)), earlier)
        if overheard:
            return self._worded([part for part in parts if part.is_sure])
        if is_no(self._text) and self._suggested():
            return self._unknown()._replace(missed=False)  # the question itself was counted
        if asks_name(self._text, manner.name):
            parts = [Part(self._text, "bot_name")]
        if greets and not any(part.is_sure for part in parts) and (met := self._met()):
            return met
        if (found := self._worded(parts)) or manner.small_talk:
            return found
        line = manner.unsure or self._lines["no_small_talk"]
        return BookReply(line, is_sure=False, as_written=bool(manner.unsure))

    def _unknown(self) -> BookReply:
        line = self._manner.unsure or self._lines["unknown"]
        return BookReply(line, is_sure=False, missed=True, as_written=bool(self._manner.unsure))

    def _suggested(self) -> Entry | None:
        """What the last reply asked "Did you mean" of."""
        replies = self._turns[-2:-1]
        found = (pattern.search(reply) for reply in replies for pattern in _SUGGESTIONS)
        return next((self._lookup.exact(each[1]) for each in found if each), None)

    def _confirmed(self, text: str) -> BookReply | None:
        if not (entry := self._suggested()) or (rest := after_yes(text)) is None:
            return None
        parts = [Part(text, "fact", entry, 1)]
        parts += [part for part in self._lookup.parts(rest) if part.is_sure] if rest else []
        found = self._worded(parts)
        return found and found._replace(confirms=True)

    def _worded(self, parts: Sequence[Part]) -> BookReply | None:
        if not (found := list(filter(None, map(self._reply_to, parts)))):
            return None
        texts, *flags = zip(*found, strict=True)
        return BookReply("\n\n".join(dict.fromkeys(texts)), *map(any, flags))

    def _reply_to(self, part: Part) -> BookReply | None:
        name, lines = self._manner.name, self._lines
        if part.entry and part.is_sure:
            return BookReply(part.entry.answer, as_written=True)
        if part.ask == "identity":
            return BookReply(lines["named_identity" if name else "identity"].format(name))
        if part.ask == "bot_name" and (name or not self._manner.small_talk):
            return BookReply(lines["bot_name" if name else "no_bot_name"].format(name))
        if part.ask == "own_name":
            known = self._own_name()
            return BookReply(lines["own_name" if known else "no_own_name"].format(known))
        if part.entry and part.is_near and not speaks_of_self_harm(part.entry.question):
            question = part.entry.question.rstrip("?？.。 ") or part.entry.question
            return BookReply(lines["did_you_mean"].format(question), is_sure=False, missed=True)
        is_strict = self._lookup.has_entries or self._manner.unsure or not self._manner.small_talk
        return self._unknown() if part.ask == "fact" and is_strict else None

    def _introduction(self, turns: Sequence[str]) -> Introduction | None:
        """The latest. Where the bot had just asked their name, a bare name is enough."""
        for place in range(len(turns) - 1, -1, -2):
            text = self._manner.bare(turns[place])
            was_asked = place and turns[place - 1] in _ASKS_NAME
            for said in (text, name_probe(text)) if was_asked else (text,):
                found = introduction(self._lookup.meanings, said)
                if found and not self._blocklist.blocks(found.name):
                    return found
        return None

    def _own_name(self) -> str | None:
        every = [self._turns, *([text] for text in reversed(self._asked.said_before))]
        return next((found.name for found in map(self._introduction, every) if found), None)

    def _met(self) -> BookReply | None:
        found = self._introduction(self._turns[-2:])
        return BookReply(self._lines["met"].format(found.name)) if found and found.is_all else None
