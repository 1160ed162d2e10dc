"""Tokenised (context, reply) pairs in memory-mapped files, and batches with little padding.

Worker processes import this module to tokenise, so it loads torch only when it makes tensors.
"""

import io
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.text.blocklist import Blocklist
from engine.text.config import TextConfig
from engine.text.tokenizer import EOS, NO_CONTEXT, PAD, UNK, Tokenizer
from engine.text.vocabulary import units
from training.data.chunks import map_chunks
from training.data.dialogues import Dialogue
from training.recipes.config import DataConfig

if TYPE_CHECKING:
    from torch import Tensor

Indexes = NDArray[np.int64]
Buckets = Sequence[tuple[int, int]]
_POOL = 1000  # batches sorted together: enough to find equal lengths, few enough to stay mixed


class _EncodedChunk(NamedTuple):
    """Every turn once, in one flat array; a pair is four offsets into it."""

    tokens: "array[int]"
    spans: "array[int]"
    dropped: Counter[str]


@dataclass
class PairEncoder:
    """With `data` or `blocklist`, pairs that are not wanted are left out and counted."""

    tokenizer: Tokenizer
    text: TextConfig
    data: DataConfig | None = None
    blocklist: Blocklist | None = None
    dropped: Counter[str] = field(default_factory=Counter)

    def _drop_reason(self, said: str, last_turn: list[int], reply: list[int]) -> str | None:
        if self.blocklist and self.blocklist.blocks(said):
            return "on the block list"
        if self.data is None:
            return None
        # Cutting a reply instead would teach the model to stop mid-sentence.
        if len(reply) > self.text.reply_tokens:
            return "too long"
        if self.data.drop_long_contexts and len(last_turn) > self.text.context_tokens:
            return "too long"
        if self.data.drop_unknown and UNK in last_turn + reply:
            return "with a rare word"
        return "empty" if len(reply) == 1 else None

    def _add_unshared(
        self, encoded: _EncodedChunk, context: Sequence[str], reply: list[int]
    ) -> None:
        """Where a turn has other ids as context than as a reply, pairs cannot share tokens."""
        read, limit = self.tokenizer.encode_context, self.text.context_tokens
        source, start = read(context, self.text.context_turns, limit), len(encoded.tokens)
        middle = start + len(source)
        encoded.tokens.fromlist(source + reply)
        last_turn = middle - len(read(context, 1, limit))
        encoded.spans.extend([start, last_turn, middle, middle + len(reply)])

    def _encode(self, dialogues: Iterable[Dialogue]) -> _EncodedChunk:
        tokens, spans, dropped = encoded = _EncodedChunk(array("i"), array("q"), Counter())
        for dialogue in dialogues:
            turns = [[*self.tokenizer.encode(turn), EOS] for turn in dialogue.turns]
            starts, before = list(accumulate(map(len, turns), initial=len(tokens))), len(spans)
            for i in dialogue.learn:
                if reason := self._drop_reason(dialogue.turns[i], turns[i - 1], turns[i]):
                    dropped[reason] += 1
                    continue
                if self.text.encoder_pieces:
                    self._add_unshared(encoded, dialogue.turns[:i], turns[i])
                    continue
                oldest = starts[i] - self.text.context_tokens
                context = max(starts[max(0, i - self.text.context_turns)], oldest)
                spans.extend([context, max(starts[i - 1], oldest), starts[i], starts[i + 1]])
            if len(spans) > before and not self.text.encoder_pieces:
                for turn in turns:
                    tokens.fromlist(turn)
        return encoded

    def _write(self, dialogues: Iterable[Dialogue], tokens: BinaryIO, offsets: BinaryIO) -> None:
        import torch

        written = 0
        for chunk in map_chunks(self._encode, dialogues, torch.get_num_threads()):
            tokens.write(chunk.tokens)
            offsets.write((np.array(chunk.spans, np.int64) + written).tobytes())
            written += len(chunk.tokens)
            self.dropped += chunk.dropped

    def save(self, dialogues: Iterable[Dialogue], stem: Path) -> int:
        """Write the files that `Pairs.open` maps; returns the number of pairs."""
        token_file, pair_file = stem.with_suffix(".tokens"), stem.with_suffix(".pairs")
        with token_file.open("wb") as tokens, pair_file.open("wb") as offsets:
            self._write(dialogues, tokens, offsets)
            return offsets.tell() // 32  # four offsets of 8 bytes

    def build(self, dialogues: Iterable[Dialogue]) -> "Pairs":
        tokens, offsets = io.BytesIO(), io.BytesIO()
        self._write(dialogues, tokens, offsets)
        spans = np.frombuffer(offsets.getvalue(), np.int64).reshape(-1, 4)
        return Pairs(np.frombuffer(tokens.getvalue(), np.int32), *spans.T)


def with_prompts(replies: Sequence[int]) -> list[int]:
    """The indexes of some replies and of the turns before them, each once."""
    return sorted({*replies, *(i - 1 for i in replies)})


def count_units(text: TextConfig, data: DataConfig, dialogues: Iterable[Dialogue]) -> Counter[str]:
    """Over the turns of the pairs that are short enough to be learned."""
    counts = Counter[str]()
    longest = text.context_tokens if data.drop_long_contexts else math.inf
    for dialogue in dialogues:
        turns = [units(turn, text) for turn in dialogue.turns]
        fit = [
            i
            for i in dialogue.learn
            if len(turns[i]) < text.reply_tokens and len(turns[i - 1]) < longest
        ]
        for i in with_prompts(fit):
            counts.update(turns[i])
    return counts


def units_of(text: TextConfig, turns: Iterable[str]) -> list[list[str]]:
    return [units(turn, text) for turn in turns]


@dataclass(frozen=True)
class Pairs:
    tokens: NDArray[np.int32]
    context: Indexes
    last_turn: Indexes
    reply: Indexes
    end: Indexes

    @classmethod
    def open(cls, stem: Path) -> "Pairs":
        tokens = np.asarray(np.memmap(stem.with_suffix(".tokens"), np.int32, "r"))
        spans = np.asarray(np.memmap(stem.with_suffix(".pairs"), np.int64, "r"))
        return cls(tokens, *spans.reshape(-1, 4).T)

    def __len__(self) -> int:
        return len(self.reply)

    def sample(self, size: int) -> "Pairs":
        """At most `size` of them, the same on every call."""
        rows = np.random.default_rng(0).choice(len(self), min(size, len(self)), replace=False)
        return Pairs(
            self.tokens, self.context[rows], self.last_turn[rows], self.reply[rows], self.end[rows]
        )

    def replies(self) -> list[NDArray[np.int32]]:
        return [self.tokens[start:end] for start, end in zip(self.reply, self.end, strict=True)]

    def with_less_context(self, rng: np.random.Generator, short: float, blank: float) -> "Pairs":
        """Cuts the context of a fraction of the rows to the last turn, and blanks another's."""
        draws = rng.random(len(self))
        context = np.where(draws > 1 - short, self.last_turn, self.context)
        return replace(self, context=np.where(draws < blank, self.reply, context))

    def _padded(self, start: Indexes, stop: Indexes, fixed_rows: int | None) -> Indexes:
        lengths = np.maximum(stop - start, 1)
        places = start[:, None] + np.arange((_rounded_up(lengths) if fixed_rows else lengths).max())
        ids = np.full((fixed_rows or len(start), places.shape[1]), PAD, np.int64)
        np.copyto(
            ids[: len(start)], self.tokens.take(places, mode="clip"), where=places < stop[:, None]
        )
        return ids

    def tensors(self, rows: Indexes, fixed_rows: int | None = None) -> "tuple[Tensor, Tensor]":
        """Contexts and replies. With `fixed_rows`, in one of a few shapes, filled with padding."""
        import torch

        reply = self.reply[rows]
        source = self._padded(self.context[rows], reply, fixed_rows)
        source[source[:, 0] == PAD, : len(NO_CONTEXT)] = NO_CONTEXT
        target = self._padded(reply, self.end[rows], fixed_rows)
        return torch.from_numpy(source), torch.from_numpy(target)

    def bucket_of(self, buckets: Buckets) -> Indexes:
        """The first bucket that holds each pair; one past the last, where none does."""
        found = np.full(len(self), len(buckets))
        for index, (context, reply) in reversed(list(enumerate(buckets))):
            found[(self.reply - self.context <= context) & (self.end - self.reply <= reply)] = index
        return found

    def by_length(self, rows: Indexes, size: int, fixed_shapes: bool = False) -> Iterator[Indexes]:
        """Split `rows` into batches of similar reply and context lengths."""
        reply, context = self.end[rows] - self.reply[rows], self.reply[rows] - self.context[rows]
        lengths = np.arange(reply.max() + 1)
        levels = _rounded_up(lengths) if fixed_shapes else np.log(lengths + 4) // 0.15
        band = np.unique(levels, return_inverse=True)[1][reply]
        # The context's length runs up one band and down the next, so no batch spans both extremes.
        keys = np.where(band % 2, context, -context), band
        return _cut(rows[np.lexsort(np.array(keys, np.int16))], size)  # short keys sort faster

    def shuffled_batches(
        self, rng: np.random.Generator, size: int, buckets: Buckets = (), fixed_shapes: bool = False
    ) -> list[Indexes]:
        order = rng.permutation(len(self))
        if buckets:
            bucket = self.bucket_of(buckets)[order]
            batches = [b for index in np.unique(bucket) for b in _cut(order[bucket == index], size)]
        else:
            pools = _cut(order, size * _POOL)
            batches = [b for pool in pools for b in self.by_length(pool, size, fixed_shapes)]
        return [batches[index] for index in rng.permutation(len(batches))]


def _rounded_up(lengths: Indexes) -> Indexes:
    """To 4, 8, 12, 16, 24, 32, 48, 64 and so on: each combination needs a CUDA graph."""
    unit: Indexes = 2 ** np.log2(np.maximum(lengths, 8) // 2).astype(np.int64)
    return -(-lengths // unit) * unit


def _cut(rows: Indexes, size: int) -> Iterator[Indexes]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
