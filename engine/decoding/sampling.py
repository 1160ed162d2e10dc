"""Greedy decoding and sampling, with each row of a batch on its own settings and random numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.model.seq2seq import Seq2Seq
from engine.model.state import State
from engine.text.tokenizer import BOS, EOS

_LEAVE_SHARE = 0.25  # finished rows leave in groups, because shrinking the batch copies its state


@dataclass(frozen=True)
class Candidate:
    tokens: tuple[int, ...]
    """Ending in EOS, unless the reply was cut off at the length limit."""
    log_p: float

    @property
    def finished(self) -> bool:
        return self.tokens[-1] == EOS


@dataclass(frozen=True)
class Draw:
    """How to draw one context's candidates. The defaults are greedy decoding."""

    count: int = 1
    temperature: float = 1.0
    top_k: int = 1
    top_p: float = 1.0
    seed: int | None = None


class Rows(NamedTuple):
    """The settings of the rows that are still being written."""

    number: Tensor
    temperature: Tensor
    top_k: Tensor
    top_p: Tensor
    noise: Tensor  # [B, T], uniform

    @classmethod
    def of(cls, draws: Sequence[Draw], length: int, device: torch.device) -> "Rows":
        each = [(d.temperature, d.top_k, d.top_p) for d in draws for _ in range(d.count)]
        noise = [np.random.default_rng(d.seed).random((d.count, length), np.float32) for d in draws]
        temperature, top_k, top_p = torch.tensor(each, device=device).T[:, :, None]
        number = torch.arange(len(each), device=device)
        return cls(number, temperature, top_k, top_p, torch.tensor(np.vstack(noise), device=device))


def next_log_p(model: Seq2Seq, token: Tensor, state: State) -> tuple[Tensor, State]:
    """The next token's log-probabilities, with those that no reply may hold ruled out."""
    logits, state = model.step(token, state)
    log_p = logits.log_softmax(-1)
    log_p[:, :EOS] = -torch.inf
    return log_p, state


def choose(log_p: Tensor, rows: Rows, position: int, widest: int) -> Tensor:
    """One token a row, [B, 1], by inverting the cumulative distribution at the row's noise."""
    best, tokens = log_p.topk(min(widest, log_p.shape[1]))
    weights = ((best - best[:, :1]) / rows.temperature).exp()
    weights *= torch.arange(best.shape[1], device=best.device) < rows.top_k
    mass = weights.cumsum(1)
    weights *= mass - weights < rows.top_p * mass[:, -1:]
    mass = weights.cumsum(1)
    picks = (mass < rows.noise[:, position, None] * mass[:, -1:]).sum(1, keepdim=True)
    return tokens.gather(1, picks)


def until_end(tokens: list[int]) -> tuple[int, ...]:
    return tuple(tokens[: tokens.index(EOS) + 1] if EOS in tokens else tokens)


def sample(
    model: Seq2Seq, state: State, draws: Sequence[Draw], length: int
) -> list[list[Candidate]]:
    """Each context's candidates, of at most `length` tokens."""
    device, widest = model.device, max(draw.top_k for draw in draws)
    owners = [owner for owner, draw in enumerate(draws) for _ in range(draw.count)]
    rows, state = Rows.of(draws, length, device), state.select(torch.tensor(owners, device=device))
    written = torch.zeros(len(owners), length, dtype=torch.long, device=device)
    totals = torch.zeros(len(owners), device=device)
    token = torch.full_like(rows.number, BOS)
    live = torch.ones_like(token, dtype=torch.bool)
    check_every = 4 if device.type == "cuda" else 1  # counting the live rows stalls a GPU
    for position in range(length):
        log_p, state = next_log_p(model, token, state)
        chosen = choose(log_p, rows, position, widest)
        token = chosen[:, 0]
        written[rows.number, position] = token
        totals[rows.number] += log_p.gather(1, chosen)[:, 0] * live
        live &= token != EOS
        if (position + 1) % check_every == 0 and int(live.sum()) <= (1 - _LEAVE_SHARE) * len(live):
            keep = live.nonzero()[:, 0]
            if not len(keep):
                break
            rows, state = Rows(*(part[keep] for part in rows)), state.select(keep)
            token, live = token[keep], live[keep]
    found: list[list[Candidate]] = [[] for _ in draws]
    for owner, tokens, total in zip(owners, written.tolist(), totals.tolist(), strict=True):
        found[owner].append(Candidate(until_end(tokens), total))
    return found
