"""What a back end is asked to write, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.text.tokenizer import EOS


@dataclass(frozen=True)
class Draw:
    """How to draw one context's candidates. The defaults are greedy decoding."""

    count: int = 1
    temperature: float = 1.0
    top_k: int = 1
    top_p: float = 1.0
    seed: int | None = None
    banned_first: NDArray[np.bool_] | None = None
    """[V]: the tokens that may not start a reply."""


def sampling_table(
    draws: Sequence[Draw], rows_each: int, length: int, steps: int
) -> NDArray[np.float32]:
    """Temperature, top-k, top-p and a random number for each step: [rows, steps, 4]."""
    table = np.zeros((len(draws), rows_each, steps, 4), np.float32)
    for rows, draw in zip(table, draws, strict=True):
        rows[..., :3] = draw.temperature, draw.top_k, draw.top_p
        noise = np.random.default_rng(draw.seed).random((draw.count, length), np.float32)
        rows[: draw.count, :length, 3] = noise
    return table.reshape(-1, steps, 4)


def first_bans(draws: Sequence[Draw], contexts: int) -> NDArray[np.bool_] | None:
    """[contexts, V], if any draw bans a first token."""
    bans = {row: d.banned_first for row, d in enumerate(draws) if d.banned_first is not None}
    if not bans:
        return None
    none = np.zeros_like(next(iter(bans.values())))
    return np.stack([bans.get(row, none) for row in range(contexts)])


class Candidate(NamedTuple):
    tokens: tuple[int, ...]
    """Ending in EOS, unless the reply was cut off at the length limit."""
    log_p: float = 0.0
    log_prior: float = 0.0

    @property
    def finished(self) -> bool:
        return self.tokens[-1] == EOS


def candidates_of(tokens: NDArray[np.int64], log_p: NDArray[np.float32]) -> list[Candidate]:
    """From [N, T] and up to two kinds of score, [kinds, N, T]. A row ends at its first EOS."""
    ends = tokens == EOS
    within = ends.cumsum(1) - ends == 0
    totals = np.where(within, log_p, 0).sum(2, np.float64).tolist()
    replies = (
        tuple(row[:n]) for row, n in zip(tokens.tolist(), within.sum(1).tolist(), strict=True)
    )
    return list(map(Candidate, replies, *totals))
