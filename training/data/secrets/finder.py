"""Finds the turns of a dialogue that ask for a secret or give one."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from engine.text.language import fold
from training.data.dialogues import Dialogue
from training.data.readers.source import LONGEST_TURN
from training.data.secrets import values
from training.data.secrets.wordings import (
    ADDRESS,
    CODE,
    CONTINUING,
    COURTESY,
    DESCRIBING,
    HINTED,
    INSISTING,
    NAMED,
    NUMBER,
    PASSWORD,
    POINTING_BACK,
    STALLING,
    is_key_word,
)

_WATCHED_TURNS = 8
"""How long after a secret is named anything that could be it is taken for it."""
_HINTED_TURNS, _FOLLOWING_TURNS = 4, 3
_SHORT = 80
"""In bytes. A longer turn is talk: it is no bare answer, and a number in it has other causes."""
_ECHOES = 20
"""How often a secret is dropped when it comes again. One that comes more often is a common word."""
_PIECE = re.compile(r"[a-z\d]{4,}")
_CODE = re.compile(r"(?<!\d)(?!19|20|\d+00\b)\d{4,}")


def _kinds(patterns: dict[str, re.Pattern[str]], text: str) -> list[str]:
    return [kind for kind, pattern in patterns.items() if pattern.search(text)]


class _Said(NamedTuple):
    written: str
    text: str
    """In lower case."""
    rest: str
    """That, without amounts."""
    short: bool


def _password_in(text: str) -> str:
    word = values.offered_word(text)
    return word if len(word) > 4 and not COURTESY.search(word) else ""


def _could_be(kind: str, said: _Said) -> bool:
    if kind == ADDRESS:
        return values.names_a_street(said.text)
    if kind != NUMBER and said.short and DESCRIBING.search(said.text):
        return True
    return values.could_be_secret(said.rest) or (
        kind == PASSWORD
        and said.short
        and bool(_password_in(said.text) or values.has_joined_words(said.written))
    )


def _evident_kind(said: _Said) -> str | None:
    kind = values.obvious_kind(said.rest)
    return kind or (ADDRESS if values.has_house_number(said.written) else None)


@functools.lru_cache(maxsize=1024)
def _is_label(speaker: str) -> bool:
    """A line such as "Password: ..." reads like a speaker's turn."""
    return bool(_kinds(NAMED, fold(speaker[:_SHORT])))


class SecretFinder:
    """Reads turns in order, because an answer may come well after its question."""

    def __init__(self) -> None:
        self._echoes: dict[str, int] = {}
        self._last_turn = ""
        self._change_conversation()

    def _change_conversation(self) -> None:
        """Forgets what was asked, but not the secrets that were given."""
        self._turn = 0
        self._kind, self._watched_until, self._unanswered = CODE, 0, False
        self._given_at, self._named_at = 0, -_WATCHED_TURNS
        self._hinted_until: dict[str, int] = {}

    def _is_echo(self, text: str) -> bool:
        for piece in _PIECE.findall(text) if self._echoes else ():
            if self._echoes.get(piece):
                self._echoes[piece] -= 1
                return True
        return False

    def _remember(self, kind: str, text: str) -> None:
        if kind in (PASSWORD, CODE):
            word = _password_in(text) if self._turn <= self._named_at + _WATCHED_TURNS else ""
            for piece in _CODE.findall(text) + [word] * word.isalnum():
                self._echoes.setdefault(piece, _ECHOES)

    def _follows(self) -> bool:
        return self._turn <= self._given_at + _FOLLOWING_TURNS

    def _adds_to_it(self, text: str, rest: str, short: bool) -> bool:
        """Whether this goes on with the secret that was just given."""
        follows = short and self._follows()
        if self._kind == ADDRESS:
            return follows and (values.has_digits(rest) or values.names_a_street(text))
        return values.could_be_secret(rest) or (
            follows
            and bool(values.has_digits(rest) or CONTINUING.search(text) or _password_in(text))
        )

    def _hinted_kind(self, said: _Said, own_hints: list[str]) -> str | None:
        hinted = [kind for kind, until in self._hinted_until.items() if self._turn <= until]
        kinds = hinted if said.short else own_hints * (len(said.text) <= 2 * _SHORT)
        return next((kind for kind in kinds if _could_be(kind, said)), None)

    def _kind_of(self, written: str, text: str) -> str | None:
        self._turn += 1
        watched = self._turn <= self._watched_until
        alert = watched or any(self._turn <= until for until in self._hinted_until.values())
        if not text or not (alert or any(map(is_key_word, text.split()))):
            return None
        rest, short = values.without_amounts(text), len(text.encode(errors="replace")) <= _SHORT
        said, hints = _Said(written, text, rest, short), _kinds(HINTED, text)
        self._hinted_until |= dict.fromkeys(hints, self._turn + _HINTED_TURNS)
        if named := _kinds(NAMED, text):
            self._kind, self._watched_until = named[0], self._turn + _WATCHED_TURNS
            self._named_at = self._turn
            given = values.could_be_secret(rest) or values.obvious_kind(rest)
            self._unanswered = not given or text.endswith("?")
        elif watched and self._unanswered:
            self._unanswered = (
                short and not values.could_be_secret(rest) and bool(STALLING.search(text))
            )
        elif watched and short and self._follows() and INSISTING.search(text):
            self._unanswered = True
        elif kind := _evident_kind(said) or self._hinted_kind(said, hints):
            self._kind, self._unanswered = kind, False
        elif values.is_bare_number(rest):
            self._kind, self._unanswered = self._kind if watched else CODE, False
        else:
            return self._kind if watched and self._adds_to_it(text, rest, short) else None
        self._given_at = self._turn
        self._watched_until = max(self._watched_until, self._turn + _FOLLOWING_TURNS)
        return self._kind

    def find(self, turns: Sequence[str]) -> dict[int, str]:
        """The kind of secret, by turn. A second call goes on in the same conversation."""
        found: dict[int, str] = {}
        for index, turn in enumerate(turns):
            text = fold(written := turn[: 2 * LONGEST_TURN]).replace("’", "'")
            if kind := self._kind_of(written, text):
                found[index] = kind
                self._remember(kind, values.without_amounts(text))
            elif self._is_echo(text):
                found[index] = PASSWORD
            if (kind or "wifi" in text) and POINTING_BACK.search(text):
                earlier = range(max(0, index - _FOLLOWING_TURNS), index)
                found |= {i: kind or PASSWORD for i in earlier if len(turns[i]) <= _SHORT}
        return found

    def find_in(self, dialogue: Dialogue) -> dict[int, str]:
        """The dialogues of an export, and those that overlap, go on from the one before."""
        turns = dialogue.turns
        if not turns:
            return {}
        if not dialogue.private and turns[0] != self._last_turn:
            self._change_conversation()
        self._last_turn = turns[-1]
        if any(map(_is_label, dialogue.speakers)):
            said = zip(dialogue.speakers, turns, strict=True)
            turns = tuple(f"{name}: {turn}" if _is_label(name) else turn for name, turn in said)
        return self.find(turns)
