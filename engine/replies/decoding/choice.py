"""Chooses each row's next token, on that row's own settings and random numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_GROUP = 16


@dataclass(frozen=True)
class Draw:
    """How to draw one context's candidates. The defaults are greedy decoding."""

    count: int = 1
    temperature: float = 1.0
    top_k: int = 1
    top_p: float = 1.0
    seed: int | None = None


def dice(draws: Sequence[Draw], rows_each: int, length: int, steps: int) -> NDArray[np.float32]:
    """What `choose` needs at each of `steps` positions, [rows, steps, 4]."""
    table = np.zeros((len(draws), rows_each, steps, 4), np.float32)
    for rows, draw in zip(table, draws, strict=True):
        rows[..., :3] = draw.temperature, draw.top_k, draw.top_p
        noise = np.random.default_rng(draw.seed).random((draw.count, length), np.float32)
        rows[: draw.count, :length, 3] = noise
    return table.reshape(-1, steps, 4)


def likeliest(scores: Tensor) -> Tensor:
    """Each row's best token, [B, 1]."""
    if scores.is_cpu:  # where numpy's search is vectorised and torch's is not
        return torch.from_numpy(scores.numpy().argmax(1, keepdims=True))
    return scores.argmax(1, keepdim=True)


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's best scores in order, and their tokens."""
    rows, size = scores.shape
    groups = size // _GROUP
    if not scores.is_cpu or size % _GROUP or groups < 4 * count:
        values, tokens = scores.topk(min(count, size))
        return values, tokens
    # The best tokens lie in the groups with the best maxima, and a maximum is cheap to find.
    chosen = scores.view(rows, _GROUP, groups).amax(1).topk(count, sorted=False).indices
    tokens = (chosen.unsqueeze(2) + torch.arange(0, size, groups)).view(rows, -1)
    values, places = scores.gather(1, tokens).topk(count)
    return values, tokens.gather(1, places)


def choose(best: Tensor, tokens: Tensor, die: Tensor, narrowed: bool = True) -> Tensor:
    """One of each row's `top` tokens, [B, 1], by inverting the cumulative distribution.

    Unless `narrowed`, no row's top-k or top-p leaves any of them out.
    """
    temperature, top_k, top_p, noise = die.chunk(4, 1)
    weights = (best / temperature).softmax(1)
    if narrowed:
        weights *= torch.arange(best.shape[1], device=best.device) < top_k
        mass = weights.cumsum(1)
        weights *= mass - weights < top_p * mass[:, -1:]
    mass = weights.cumsum(1)
    return tokens.gather(1, (mass < noise * mass[:, -1:]).sum(1, keepdim=True))
