"""Tokenised (context, reply) pairs, and batches of them with little padding."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from engine.model.config import TextConfig
from engine.model.seq2seq import pad
from engine.text.tokenizer import EOS, NO_CONTEXT, Tokenizer
from training.dialogues import Dialogue

Indexes = NDArray[np.int64]
_POOL = 100  # batches sorted together: enough to find equal lengths, few enough to stay mixed


@dataclass(frozen=True)
class Pairs:
    """Every turn is stored once, in one flat array; a pair is a few offsets into it."""

    tokens: NDArray[np.int32]
    context: Indexes
    last_turn: Indexes
    reply: Indexes
    end: Indexes

    @classmethod
    def build(
        cls, dialogues: Iterable[Dialogue], tokenizer: Tokenizer, text: TextConfig
    ) -> "Pairs":
        tokens, offsets = array("i"), array("q")
        for dialogue in dialogues:
            starts = [len(tokens)]
            for turn in dialogue.turns:
                tokens.extend([*tokenizer.encode(turn), EOS])
                starts.append(len(tokens))
            for i in dialogue.learn:
                oldest = starts[i] - text.context_tokens
                context = max(starts[max(0, i - text.context_turns)], oldest)
                offsets.extend([context, max(starts[i - 1], oldest), starts[i], starts[i + 1]])
        return cls(np.array(tokens, np.int32), *np.array(offsets, np.int64).reshape(-1, 4).T)

    def __len__(self) -> int:
        return len(self.reply)

    def within(self, reply_tokens: int) -> "Pairs":
        """Without the longer replies; cutting them would teach the model to stop mid-sentence."""
        keep = self.end - self.reply <= reply_tokens
        return Pairs(
            self.tokens, self.context[keep], self.last_turn[keep], self.reply[keep], self.end[keep]
        )

    def with_less_context(self, rng: np.random.Generator, short: float, blank: float) -> "Pairs":
        """A share keeps only the last turn, as a chat's opening does; a share learns the prior."""
        draws = rng.random(len(self))
        context = np.where(draws > 1 - short, self.last_turn, self.context)
        return replace(self, context=np.where(draws < blank, self.reply, context))

    def tensors(self, rows: Indexes) -> tuple[Tensor, Tensor]:
        spans = list(zip(self.context[rows], self.reply[rows], self.end[rows], strict=True))
        return (
            pad([self.tokens[a:b] if a < b else NO_CONTEXT for a, b, _ in spans]),
            pad([self.tokens[b:c] for _, b, c in spans]),
        )

    def bucketed(self, rows: Indexes, size: int) -> Iterator[Indexes]:
        """Split `rows` into batches of similar reply and context lengths."""
        reply, context = (self.end - self.reply)[rows], (self.reply - self.context)[rows]
        band = np.log(reply + 4) // 0.15
        # The context's length runs up one band and down the next, so no batch spans both extremes.
        rows = rows[np.lexsort((np.where(band % 2, context, -context), band))]
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def shuffled_batches(self, rng: np.random.Generator, size: int) -> list[Indexes]:
        order = rng.permutation(len(self))
        pools = (order[start : start + size * _POOL] for start in range(0, len(self), size * _POOL))
        batches = [batch for pool in pools for batch in self.bucketed(pool, size)]
        return [batches[index] for index in rng.permutation(len(batches))]
