"""Keeps a sentence encoder's states, so that each turn is encoded once. Free of torch."""

import threading
from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import chain
from typing import Generic, TypeVar

from cachetools import TTLCache

from engine.text.tokenizer import EOS, PAD
from engine.text.turns import Turn

States = TypeVar("States", bound=Sized)


def split_turns(source: Iterable[int]) -> list[Turn]:
    turns: list[list[int]] = [[]]
    for token in source:
        if token != PAD:
            turns[-1].append(token)
        if token == EOS:
            turns.append([])
    return [tuple(turn) for turn in turns if turn]


class TurnCache(Generic[States]):
    """Keeps a turn while it is among the latest `tokens` and `seconds`.

    Only a turn's hash is kept with its states, and not its text. Safe to share between threads.
    """

    def __init__(
        self, encode: Callable[[Sequence[Turn]], list[States]], tokens: int, seconds: float
    ) -> None:
        """`encode` must give copies, or one kept turn would hold its whole batch in memory."""
        self._encode, self._lock = encode, threading.Lock()
        self._kept: TTLCache[int, States] = TTLCache(tokens, seconds, getsizeof=len)

    def of(self, turns: Sequence[Turn]) -> list[States]:
        with self._lock:
            kept = {turn: self._kept.get(hash(turn)) for turn in turns}
        found = {turn: states for turn, states in kept.items() if states is not None}
        if new := [turn for turn in kept if turn not in found]:
            found.update(zip(new, self._encode(new), strict=True))
            with self._lock:
                self._kept.update((hash(turn), found[turn]) for turn in new)
        return [found[turn] for turn in turns]

    def of_rows(self, sources: Iterable[Iterable[int]]) -> list[list[States]]:
        """For each source, the states of each of its turns."""
        rows = list(map(split_turns, sources))
        states = iter(self.of(list(chain(*rows))))
        return [[next(states) for _ in row] for row in rows]
