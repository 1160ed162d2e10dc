"""Greedy decoding and sampling, each row on its own settings and random numbers.

The device writes a few tokens, then the CPU checks for finished rows. For `rank`, each row has a
copy with no context, which is fed the same tokens: that gives its prior with no second pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.backends.base import SHORTEST_SOURCE, Rows, bucket
from engine.backends.draws import Candidate, Draw, candidates_of, first_bans, sampling_table
from engine.backends.pytorch.steps import Steps
from engine.model.layers import DecoderState, pad, row_layout
from engine.model.sampling import choose
from engine.text.tokenizer import BOS, EOS, NO_CONTEXT, PAD

_GROUP = 16
_GPU_STEPS = 12  # between two checks for finished rows, each of which waits for the GPU
_GPU_FEWEST_ROWS = 256  # fewer take a GPU just as long


def banned_first(draws: Sequence[Draw], contexts: int, device: torch.device) -> Tensor | None:
    bans = first_bans(draws, contexts)
    return None if bans is None else torch.from_numpy(bans).to(device)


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


def padded(sources: Rows, fixed_shapes: bool) -> Tensor:
    """[B, S]. For graphs, both are rounded up, with blank contexts at the end."""
    if not fixed_shapes:
        return pad(sources)
    batch = pad([*sources, *[NO_CONTEXT] * (bucket(len(sources)) - len(sources))])
    length = batch.shape[1]
    return functional.pad(batch, (0, max(SHORTEST_SOURCE, bucket(length)) - length), value=PAD)


class _BatchPlan(NamedTuple):
    rows_each: int  # for each context
    widest: int  # the largest top-k
    steps: int  # between two checks for finished rows
    scored: bool


class _Written(NamedTuple):
    state: DecoderState
    tokens: Tensor  # [rows, steps]
    log_p: Tensor | None  # [2 * rows, steps], the priors in the second half


def _write(
    backend: Steps,
    plan: _BatchPlan,
    state: DecoderState,
    token: Tensor,
    table: Tensor | None,
    copies: int = 1,
    banned: Tensor | None = None,
) -> _Written:
    """`plan.steps` more tokens. After the first step, each row is repeated `copies` times."""
    tokens, log_p = [], []
    fed = torch.cat([token, token]) if plan.scored else token
    for step in range(plan.steps):
        scores, state = backend.step(fed, state)
        if plan.scored:
            torch.log_softmax(scores, 1, out=scores)
        if copies > 1 and not step:
            scores, state = scores.repeat_interleave(copies, 0), state.repeat(copies)
        own = scores[: scores.shape[0] // 2] if plan.scored else scores
        own[:, :EOS] = -torch.inf
        if banned is not None and not step:
            own.masked_fill_(banned.repeat_interleave(copies, 0), -torch.inf)
        if table is None:
            fed = token = likeliest(own)
        else:
            fed = token = choose(*top(own, plan.widest), table[:, step])
        tokens.append(token)
        if plan.scored:
            fed = torch.cat([token, token])
            log_p.append(scores.gather(1, fed))
    return _Written(state, torch.cat(tokens, 1), torch.cat(log_p, 1) if log_p else None)


def _begin(
    backend: Steps,
    plan: _BatchPlan,
    inputs: tuple[Tensor, Tensor | None],
    prior: DecoderState | None,
    table: Tensor | None,
    banned: Tensor | None,
) -> _Written:
    state = backend.model.encode(*inputs)
    if prior is not None:
        state = state.with_prior_rows(prior)
    start = torch.full_like(inputs[0][:, :1], BOS)
    return _write(backend, plan, state, start, table, plan.rows_each, banned)


class _ActiveRows:
    """Which candidates are still in the batch, and which of those are still being written."""

    def __init__(
        self, counts: list[int], contexts: int, plan: _BatchPlan, fixed_shapes: bool
    ) -> None:
        self._contexts, self._plan, self._fixed_shapes = contexts, plan, fixed_shapes
        self.numbers: NDArray[np.intp] = np.arange(contexts * plan.rows_each)
        self._owners, places = np.divmod(self.numbers, plan.rows_each)
        self.live = places < np.array(counts + [0] * (contexts - len(counts)))[self._owners]

    def _size(self) -> int:
        live, size = int(self.live.sum()), len(self.live)
        if not self._fixed_shapes:
            return live
        while size // 4 >= max(live, _GPU_FEWEST_ROWS):
            size //= 4
        return size

    def shrink(self, state: DecoderState, token: Tensor) -> tuple[DecoderState, Tensor]:
        """Drops finished rows; with fixed shapes, only down to one of a few sizes."""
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
        slots_each = self._plan.rows_each if self._fixed_shapes else 1
        layout = row_layout(self._owners, self._contexts, slots_each, device)
        both = np.concatenate([keep, keep + before]) if self._plan.scored else keep
        rows = torch.from_numpy(both).to(device)
        return state.with_rows(rows, layout), token.index_select(0, rows[:size])


@torch.inference_mode()
def sample(
    backend: Steps, sources: Rows, draws: Sequence[Draw], length: int, scored: bool = False
) -> list[list[Candidate]]:
    """Each source's candidates, of at most `length` tokens; if `scored`, with log-probabilities."""
    device, fixed_shapes = backend.device, backend.fixed_shapes
    counts, widest = [draw.count for draw in draws], max(draw.top_k for draw in draws)
    steps = min(_GPU_STEPS, length) if fixed_shapes or device.type == "cuda" else 1
    plan = _BatchPlan(max(counts), widest, steps, scored)
    source = padded(sources, fixed_shapes)
    rows, room = _ActiveRows(counts, len(source), plan, fixed_shapes), -(-length // steps) * steps
    tokens = np.zeros((len(rows.numbers), room), np.int64)
    log_p = np.zeros((2, *tokens.shape), np.float32)
    filled = [*draws, *[Draw(seed=0)] * (len(source) - len(draws))]
    table = sampling_table(filled, plan.rows_each, length, room) if widest > 1 else None

    def part(now: slice) -> Tensor | None:
        return None if table is None else torch.from_numpy(table[rows.numbers, now]).to(device)

    prior = backend.prior_state if scored else None
    inputs, banned = backend.inputs(source), banned_first(draws, len(source), device)
    written = backend.run(_begin, backend, plan, inputs, prior, part(slice(steps)), banned)
    for done in range(steps, room + 1, steps):
        tokens[rows.numbers, done - steps : done] = latest = written.tokens.cpu().numpy()
        if written.log_p is not None:
            log_p[:, rows.numbers, done - steps : done] = written.log_p.cpu().view(2, -1, steps)
        rows.live &= (latest != EOS).all(1)
        if done == room or not rows.live.any():
            break
        state, token = rows.shrink(written.state, written.tokens[:, -1:])
        written = backend.run(_write, backend, plan, state, token, part(slice(done, done + steps)))
    found = candidates_of(tokens[:, :length], log_p[..., :length])
    return [
        found[i * plan.rows_each : i * plan.rows_each + count] for i, count in enumerate(counts)
    ]
