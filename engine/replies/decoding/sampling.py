"""Greedy decoding and sampling. The device writes a few tokens, then the host takes stock.

For `rank`, each row has a twin with no context, which is fed the same tokens. That gives the prior
of every candidate with no second pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.backends.graphs import Graphs
from engine.model.seq2seq import Seq2Seq
from engine.model.state import State
from engine.replies.decoding.batch import Indexes, Sources, padded, seat
from engine.replies.decoding.choice import Draw, choose, dice, likeliest, top
from engine.text.tokenizer import BOS, EOS, NO_CONTEXT

_GPU_STEPS = 12  # between two looks at what has finished, each of which waits for the GPU
_GPU_FEWEST_ROWS = 256  # fewer take a GPU just as long


class Candidate(NamedTuple):
    tokens: tuple[int, ...]
    """Ending in EOS, unless the reply was cut off at the length limit."""
    log_p: float = 0.0
    log_prior: float = 0.0

    @property
    def finished(self) -> bool:
        return self.tokens[-1] == EOS


class _Plan(NamedTuple):
    rows_each: int
    widest: int
    narrowed: bool
    steps: int
    scored: bool


class _Written(NamedTuple):
    state: State
    tokens: Tensor  # [rows, steps]
    log_p: Tensor | None  # [2 * rows, steps], the twins' in the second half


def _write(
    model: Seq2Seq, plan: _Plan, state: State, token: Tensor, table: Tensor | None, fan: int = 1
) -> _Written:
    """`plan.steps` more tokens. After the first step, each row fans out into `fan` rows."""
    tokens, log_p = [], []
    fed = torch.cat([token, token]) if plan.scored else token
    for step in range(plan.steps):
        scores, state = model.step(fed, state)
        if plan.scored:
            torch.log_softmax(scores, 1, out=scores)
        if fan > 1 and not step:
            scores, state = scores.repeat_interleave(fan, 0), state.repeat(fan)
        own = scores[: scores.shape[0] // 2] if plan.scored else scores
        own[:, :EOS] = -torch.inf
        if table is None:
            fed = token = likeliest(own)
        else:
            fed = token = choose(*top(own, plan.widest), table[:, step], plan.narrowed)
        tokens.append(token)
        if plan.scored:
            fed = torch.cat([token, token])
            log_p.append(scores.gather(1, fed))
    return _Written(state, torch.cat(tokens, 1), torch.cat(log_p, 1) if log_p else None)


def _begin(model: Seq2Seq, plan: _Plan, source: Tensor, table: Tensor | None) -> _Written:
    state = model.encode(source)
    if plan.scored:
        state = state.with_twins(model.encode(source.new_full((1, 1), NO_CONTEXT[0])))
    return _write(model, plan, state, torch.full_like(source[:, :1], BOS), table, plan.rows_each)


class _Rows:
    """Which candidates are still in the batch, and which of those are still being written."""

    def __init__(self, counts: list[int], contexts: int, plan: _Plan, fixed_shapes: bool) -> None:
        self._contexts, self._plan, self._fixed_shapes = contexts, plan, fixed_shapes
        self.numbers: Indexes = np.arange(contexts * plan.rows_each)
        self._owners, places = np.divmod(self.numbers, plan.rows_each)
        self.live = places < np.array(counts + [0] * (contexts - len(counts)))[self._owners]

    def _size(self) -> int:
        live, size = int(self.live.sum()), len(self.live)
        if not self._fixed_shapes:
            return live
        while size // 4 >= max(live, _GPU_FEWEST_ROWS):
            size //= 4
        return size

    def shrink(self, state: State, token: Tensor) -> tuple[State, Tensor]:
        """Let finished rows leave; for graphs, as far as one of a few sizes."""
        size, before, device = self._size(), len(self.live), token.device
        if size == before:
            return state, token
        keep = np.sort(np.argsort(~self.live, kind="stable")[:size])
        self.numbers, self._owners = self.numbers[keep], self._owners[keep]
        self.live = self.live[keep]
        if not self._fixed_shapes and self._contexts > 1:
            needed, owners = np.unique(self._owners, return_inverse=True)
            if len(needed) <= 0.75 * self._contexts:  # in groups, because it copies the memory
                state = state.with_contexts(torch.from_numpy(needed).to(device))
                self._contexts, self._owners = len(needed), owners
        seats_each = self._plan.rows_each if self._fixed_shapes else 1
        seating = seat(self._owners, self._contexts, seats_each, device)
        both = np.concatenate([keep, keep + before]) if self._plan.scored else keep
        rows = torch.from_numpy(both).to(device)
        return state.with_rows(rows, seating), token.index_select(0, rows[:size])


def _candidates(tokens: NDArray[np.int64], log_p: NDArray[np.float32]) -> list[Candidate]:
    ends = tokens == EOS
    within = ends.cumsum(1) - ends == 0
    totals = np.where(within, log_p, 0).sum(2, np.float64).tolist()
    replies = (
        tuple(row[:n]) for row, n in zip(tokens.tolist(), within.sum(1).tolist(), strict=True)
    )
    return list(map(Candidate, replies, *totals))


@torch.inference_mode()
def sample(
    model: Seq2Seq,
    sources: Sources,
    draws: Sequence[Draw],
    length: int,
    scored: bool = False,
    graphs: Graphs | None = None,
) -> list[list[Candidate]]:
    """Each source's candidates, of at most `length` tokens; if `scored`, with log-probabilities."""
    device, graphs = model.device, Graphs(None) if graphs is None else graphs
    counts, widest = [draw.count for draw in draws], max(draw.top_k for draw in draws)
    steps = min(_GPU_STEPS, length) if graphs.fixed_shapes or device.type == "cuda" else 1
    narrowed = any(draw.top_k < widest or draw.top_p < 1 for draw in draws)
    plan = _Plan(max(counts), widest, narrowed, steps, scored)
    source = padded(sources, graphs.fixed_shapes)
    rows, room = _Rows(counts, len(source), plan, graphs.fixed_shapes), -(-length // steps) * steps
    tokens = np.zeros((len(rows.numbers), room), np.int64)
    log_p = np.zeros((2, *tokens.shape), np.float32)
    filled = [*draws, *[Draw(seed=0)] * (len(source) - len(draws))]
    table = dice(filled, plan.rows_each, length, room) if widest > 1 else None

    def part(now: slice) -> Tensor | None:
        return None if table is None else torch.from_numpy(table[rows.numbers, now]).to(device)

    written = graphs.run(_begin, model, plan, source.to(device), part(slice(steps)))
    for done in range(steps, room + 1, steps):
        tokens[rows.numbers, done - steps : done] = latest = written.tokens.cpu().numpy()
        if written.log_p is not None:
            log_p[:, rows.numbers, done - steps : done] = written.log_p.cpu().view(2, -1, steps)
        rows.live &= (latest != EOS).all(1)
        if done == room or not rows.live.any():
            break
        state, token = rows.shrink(written.state, written.tokens[:, -1:])
        written = graphs.run(_write, model, plan, state, token, part(slice(done, done + steps)))
    found = _candidates(tokens[:, :length], log_p[..., :length])
    return [
        found[i * plan.rows_each : i * plan.rows_each + count] for i, count in enumerate(counts)
    ]
