"""Vectors and texts by the million, held in a few arrays and unpacked only when they are read."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
_STEP = 0.335  # of a standard deviation: the best spacing of 16 levels for a normal distribution
_FEWEST_NEARBY, _SAMPLED = 1500, 16
_CACHED_ROWS = 2**16  # what a processor's cache holds of one pass
_END = b"\xff"  # never part of UTF-8


class Vectors:
    """Unit vectors, two numbers to a byte. That moves a cosine by about 0.01."""

    def __init__(self, packed: NDArray[np.uint8]) -> None:
        self.packed = packed

    @classmethod
    def of(cls, vectors: "Floats | Self") -> Self:
        if not isinstance(vectors, np.ndarray):
            return vectors
        levels = vectors * np.float32(vectors.shape[1] ** 0.5 / _STEP)
        levels += 8
        low, high = np.split(levels.clip(0, 15, levels).astype(np.uint8), 2, axis=1)
        return cls(low | high << np.uint8(4))

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> Floats:
        packed = self.packed.take(rows, 0) if isinstance(rows, np.ndarray) else self.packed[rows]
        vectors: Floats = np.concatenate([packed & 15, packed >> 4], -1).astype(np.float32)
        vectors -= 7.5
        vectors /= np.sqrt(np.vecdot(vectors, vectors))[..., None]
        return vectors

    @cached_property
    def _signs(self) -> NDArray[np.uint64]:
        return _in_words(self.packed & 8, self.packed & 128)

    def nearby(self, query: Floats) -> NDArray[np.intp]:
        """A few thousand rows, among which the nearest to `query` are all but sure to be.

        They are those whose signs agree best with its own, where it is large above all.
        """
        count = max(_FEWEST_NEARBY, 6 * math.isqrt(len(self)))
        if len(self) <= 2 * count:
            return np.arange(len(self))
        sizes = np.abs(query)
        marks = np.stack([query >= 0, sizes > 0.8 * sizes.mean()])
        distances = np.zeros(len(self), np.uint16)
        for word, (signs, large) in enumerate(_in_words(*np.split(marks, 2, axis=1))):
            for first in range(0, len(self), _CACHED_ROWS):
                differing = self._signs[word, first : first + _CACHED_ROWS] ^ signs
                weight = np.bitwise_count(differing)
                differing &= large
                distances[first : first + _CACHED_ROWS] += weight + 2 * np.bitwise_count(differing)
        rank = 3 * count // (2 * _SAMPLED)
        rows = np.flatnonzero(distances <= np.partition(distances[::_SAMPLED], rank)[rank])
        return rows[np.argsort(distances[rows], kind="stable")[:count]]


def _in_words(*marks: NDArray[Any]) -> NDArray[np.uint64]:
    """Each row's marks as bits: [words, rows]."""
    bits = np.concatenate([np.packbits(part, axis=1) for part in marks], 1)
    if short := -bits.shape[1] % 8:
        bits = np.pad(bits, [(0, 0), (0, short)])
    return np.ascontiguousarray(bits.view(np.uint64).T)


class Texts(Sequence[str]):
    def __init__(self, joined: bytes) -> None:
        self.joined = joined
        ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == ord(_END))
        self._starts = np.concatenate([[0], ends + 1]).astype(np.uint32).data
        self._indexes = range(len(ends))

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        if isinstance(texts, Texts):
            return texts
        return cls(_END.join([*map(str.encode, texts), b""]))

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in self._indexes[index]]
        index = self._indexes[index]
        return self.joined[self._starts[index] : self._starts[index + 1] - 1].decode(
            errors="replace"
        )

    def __iter__(self) -> Iterator[str]:
        return (text.decode(errors="replace") for text in self.joined.split(_END)[:-1])

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and bool(self.places(text))

    @cached_property
    def _by_hash(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        hashes = np.fromiter(map(hash, self.joined.split(_END)), np.int64, len(self))
        order = hashes.argsort()
        return hashes[order], order

    def places(self, text: str) -> list[int]:
        hashes, order = self._by_hash
        wanted = hash(text.encode(errors="replace"))
        found = order[hashes.searchsorted(wanted) : hashes.searchsorted(wanted, "right")].tolist()
        return sorted(found) if found and self[found[0]] == text else []
