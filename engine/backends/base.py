"""The interface between the replies and whatever runs a model. Only numpy and plain types pass."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from engine.backends.draws import Candidate, Draw
from engine.text.turns import Turn

T = TypeVar("T")
R = TypeVar("R")
Rows = Sequence[Sequence[int]]
"""Rows of token ids, of any lengths."""
Floats = NDArray[np.float32]
CACHED_TOKENS, CACHED_SECONDS = 10_000, 600
"""How many of a sentence encoder's states a back end keeps, and for how long."""
SHORTEST_SOURCE = 16  # with fixed shapes
_FEWEST_ROWS, _MOST_ROWS, _MOST_ITEMS = 32, 512, 32  # in one part; the upper limits bound memory
_ROWS_PER_TURN = 8  # encoding a turn is at least as much work as this many rows of decoding
THREAD_NAME = "backend"


def is_on_pool() -> bool:
    """One of a pool's threads must not wait for the others, which may be waiting too."""
    return threading.current_thread().name.startswith(THREAD_NAME)


class Backend(ABC):
    fixed_shapes = False
    """Whether batches are rounded up to a few shapes, each of which is slow the first time."""

    @abstractmethod
    def sample(
        self, sources: Rows, draws: Sequence[Draw], length: int, scored: bool = False
    ) -> list[list[Candidate]]:
        """Each source's candidates, of at most `length` tokens.

        If `scored`, they carry their log-probabilities, with their context and with none.
        """

    @abstractmethod
    def beam_search(
        self, sources: Rows, draws: Sequence[Draw], length: int
    ) -> list[list[Candidate]]:
        """Each source's hypotheses, once as many have ended as its draw's count: the width."""

    @abstractmethod
    def attention(self, source: Sequence[int], reply: Sequence[int]) -> Floats:
        """[T, S]: where the last attention layer looks as each token is written, over all heads."""

    @abstractmethod
    def head(self, name: str, means: Floats) -> Floats:
        """Applies the sentence encoder's module of that name, which ends in `_head`."""

    @abstractmethod
    def turn_states(self, turns: Sequence[Turn]) -> list[Floats]:
        """The sentence encoder's state at each token of each turn, [S, H]."""

    @abstractmethod
    def _turn_means(self, turns: Sequence[Turn]) -> list[Floats]: ...

    @abstractmethod
    def _scorer(self, sources: Rows) -> Callable[[NDArray[np.intp], Rows], Floats]:
        """A function of each reply's source, in rising order, and the replies.

        It gives the log-probabilities of all their tokens, end to end.
        """

    @abstractmethod
    def _threads(self) -> tuple[ThreadPoolExecutor, int]:
        """The pool that works on the parts of a batch, and its size."""

    _tokens_a_pass = 160  # a processor's logits should fit its cache
    _sources_a_pass = _MOST_ITEMS

    def in_parts(
        self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T], rows_each: int
    ) -> list[R]:
        """`work(items)`, split as suits the device. `work` must treat each item independently."""
        return self._on_threads(work, items, rows_each)

    def _on_threads(
        self,
        work: Callable[[Sequence[T]], list[R]],
        items: Sequence[T],
        rows_each: int,
        most_items: int = _MOST_ITEMS,
    ) -> list[R]:
        """Gives each thread rows of its own.

        A decoding step is hundreds of small operations. Threads that split each operation lose
        their gain in waiting for one another, and stall when another program takes a core.
        """
        (pool, threads), rows = self._threads(), len(items) * rows_each
        threads = 1 if is_on_pool() else threads
        rounds = math.ceil(max(rows / _MOST_ROWS, len(items) / most_items) / threads)
        worthwhile = max(rows // _FEWEST_ROWS, math.ceil(len(items) / most_items))
        parts = min(len(items), rounds * threads, worthwhile)
        if parts == 1:
            return work(items)
        shares = [items[first::parts] for first in range(parts)]
        found = list((map if is_on_pool() else pool.map)(work, shares))
        return [found[index % parts][index // parts] for index in range(len(items))]

    def turn_means(self, turns: Sequence[Turn]) -> Floats:
        """The sentence encoder's mean state for each turn, [N, H]."""
        distinct = list(dict.fromkeys(turns))
        means = dict(zip(distinct, self._means_of_distinct(distinct), strict=True))
        return np.stack([means[turn] for turn in turns]) if turns else np.zeros((0, 0), np.float32)

    def _means_of_distinct(self, turns: Sequence[Turn]) -> list[Floats]:
        return self.in_parts(self._turn_means, turns, _ROWS_PER_TURN)

    def token_log_p(self, sources: Rows, replies: Sequence[Rows]) -> list[list[Floats]]:
        """For each source and each of its replies, every token's log-probability.

        A reply is scored as it is given, so it should end in EOS.
        """
        items = list(zip(sources, replies, strict=True))
        rows_each = max(map(len, replies), default=0)
        return self._on_threads(self._token_log_p, items, rows_each, self._sources_a_pass)

    def _token_log_p(self, items: Sequence[tuple[Sequence[int], Rows]]) -> list[list[Floats]]:
        score = self._scorer([source for source, _ in items])
        pairs = {(owner, tuple(r)) for owner, (_, replies) in enumerate(items) for r in replies}
        waiting = sorted((pair for pair in pairs if pair[1]), key=lambda p: (-len(p[1]), p))
        found: dict[tuple[int, tuple[int, ...]], Floats] = {}
        while waiting:
            size = max(8, self._tokens_a_pass // len(waiting[0][1]))
            batch, waiting = sorted(waiting[:size]), waiting[size:]
            owners, replies = zip(*batch, strict=True)
            ends = np.cumsum([len(reply) for reply in replies[:-1]], dtype=np.intp)
            found.update(zip(batch, np.split(score(np.array(owners), replies), ends), strict=True))
        empty = np.zeros(0, np.float32)
        return [[found.get((i, tuple(r)), empty) for r in rs] for i, (_, rs) in enumerate(items)]


def bucket(size: int) -> int:
    """The next power of two."""
    return 1 << (size - 1).bit_length()
