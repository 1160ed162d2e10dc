"""Finds the turns of a dialogue that ask for a secret or give one."""

import re
from collections.abc import Sequence

from engine.text.language import fold
from training.data.readers.source import LONGEST_TURN
from training.data.secrets import values
from training.data.secrets.wordings import CODE, HINTED, NAMED, STALLING

_WATCHED_TURNS = 8
"""How long after a secret is named anything that could be it is taken for it."""
_HINTED_TURNS = 3
_ONE_WORD = re.compile(r"\W*(?:(?:it'?s|it is|try|then|and|是|就是)\W*)?[!-~]{5,}\W*")
_COURTESY = re.compile(r"thank|thx|cheers|welcome|great|perfect|got it|sorry|谢|好的|收到")


def _first(patterns: dict[str, re.Pattern[str]], text: str) -> str | None:
    return next((kind for kind, pattern in patterns.items() if pattern.search(text)), None)


def _plain(turn: str) -> str:
    return fold(turn[: 2 * LONGEST_TURN]).replace("’", "'")


class SecretFinder:
    """Reads turns in order, because an answer may come well after its question."""

    def __init__(self) -> None:
        self._kind = CODE
        self._watched = 0
        """The turns left in which the secret that was named may still come."""
        self._unanswered = False
        self._recent: list[str] = []

    def _hinted(self, text: str) -> str | None:
        return _first(HINTED, " ".join([*self._recent, text]))

    def _kind_of(self, text: str) -> str | None:
        watched, self._watched = self._watched, max(0, self._watched - 1)
        if not text:
            return None
        rest = values.without_amounts(text)
        possible = values.could_be_secret(rest)
        if kind := _first(NAMED, text):
            self._kind, self._watched, self._unanswered = kind, _WATCHED_TURNS, not possible
            return kind
        if watched and (self._unanswered or possible or values.has_digits(rest)):
            self._unanswered &= not possible and bool(STALLING.search(text))
            self._watched = max(self._watched, _HINTED_TURNS * possible)
            return self._kind
        if watched and _ONE_WORD.fullmatch(text) and not _COURTESY.search(text):
            return self._kind
        kind = values.obvious_kind(rest) or (self._hinted(text) if possible else None)
        if kind := kind or (CODE if values.is_bare_number(rest) else None):
            self._kind, self._watched, self._unanswered = kind, _HINTED_TURNS, False
        return kind

    def find(self, turns: Sequence[str]) -> dict[int, str]:
        """The kind of secret, by turn. A second call goes on in the same conversation."""
        found: dict[int, str] = {}
        for index, turn in enumerate(turns):
            text = _plain(turn)
            if kind := self._kind_of(text):
                found[index] = kind
            self._recent = [*self._recent[1 - _HINTED_TURNS :], text]
        return found
