"""Recurrent layers, attention, and the state that a decoder carries from token to token.

Shapes: B batch, S source, T target, H hidden, V vocabulary. Modules hold only weights.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from engine.model.batches import padded_ids, slots_for
from engine.model.config import Cell, ModelConfig

Layer = Callable[[Tensor], Tensor]
LayerState = tuple[Tensor, ...]
"""(h,) for a GRU and (h, c) for an LSTM, each [B, H]."""


def pad(rows: Sequence[Sequence[int]]) -> Tensor:
    return torch.from_numpy(padded_ids(rows))


def _identity(x: Tensor) -> Tensor:
    return x


def dropout_layer(share: float, kind: Callable[[float], Layer] = nn.Dropout) -> Layer:
    """No module where nothing is dropped: calling one costs microseconds of each decoding step."""
    return kind(share) if share else _identity


class Linear(nn.Linear):
    """A `bound` promises that no input is larger in magnitude, which helps int8 to round it."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, bound: float | None = None
    ) -> None:
        super().__init__(inputs, outputs, bias)
        self.bound = bound


class Recurrent(nn.Module):
    """One left-to-right layer. The bounds are as in `Linear`."""

    def __init__(
        self, cell: Cell, inputs: int, width: int, bound: float | None = None, state_bound: int = 1
    ) -> None:
        super().__init__()
        self.rnn = (nn.LSTM if cell == "lstm" else nn.GRU)(inputs, width, batch_first=True)
        self.cell, self.width, self.bounds = cell, width, (bound, state_bound)

    def start(self, hidden: Tensor) -> LayerState:
        """The state whose output is `hidden`, with an empty cell."""
        return (hidden, torch.zeros_like(hidden)) if isinstance(self.rnn, nn.LSTM) else (hidden,)

    def forward(self, x: Tensor, state: LayerState | None = None) -> tuple[Tensor, LayerState]:
        state = state or self.start(x.new_zeros(x.shape[0], self.width))
        if x.shape[1] == 1:
            state = self._step(x[:, 0], state)
            return state[0][:, None], state
        if x.is_cuda:
            # Asked for bfloat16, autocast gives cuDNN float16, in which small gradients vanish.
            with torch.autocast("cuda", enabled=False):
                return self._read(x.to(next(self.rnn.parameters()).dtype), state)
        return self._read(x, state)

    def _read(self, x: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        # cuDNN rejects a state that is not contiguous.
        stacked = tuple(part[None].to(x.dtype).contiguous() for part in state)
        if isinstance(self.rnn, nn.LSTM):
            output, (h, c) = self.rnn(x, stacked)
            return output, (h[0], c[0])
        output, h = self.rnn(x, stacked[0])
        return output, (h[0],)

    def _step(self, x: Tensor, state: LayerState) -> LayerState:
        # The sequence kernels repack their weights on every call, which outweighs a single step.
        weights = list(self.rnn.parameters())
        if isinstance(self.rnn, nn.LSTM):
            return tuple(torch.lstm_cell(x, state, *weights))
        return (torch.gru_cell(x, state[0], *weights),)


def reverse_rows(x: Tensor, mask: Tensor) -> Tensor:
    """Reverse each row of [B, S, H] within its own length, leaving the padding at the end."""
    positions = torch.arange(x.shape[1], device=x.device)
    order = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    firsts = torch.arange(x.shape[0], device=x.device) * x.shape[1]
    return x.flatten(0, 1).index_select(0, (firsts[:, None] + order).flatten()).view_as(x)


class EncoderLayer(nn.Module):
    """Two one-way passes replace sequence packing, so that padding reaches neither direction."""

    def __init__(self, direction: Callable[[], Recurrent], bidirectional: bool) -> None:
        super().__init__()
        self.ahead = direction()
        self.back = direction() if bidirectional else None

    def forward(self, x: Tensor, mask: Tensor) -> list[Tensor]:
        """Each direction's outputs, [B, S, H], in the source's order."""
        outputs = [self.ahead(x)[0]]
        if self.back is not None:
            outputs.append(reverse_rows(self.back(reverse_rows(x, mask))[0], mask))
        return outputs


class RowLayout(NamedTuple):
    """Maps rows to an equal number of slots for each context, when their numbers differ."""

    rows: Tensor  # [B * slots]: the row in each slot; any row where the slot is empty
    slots: Tensor  # [rows]: the slot of each row


def row_layout(
    owners: NDArray[np.intp], contexts: int, slots_each: int, device: torch.device
) -> RowLayout | None:
    """None where every context has as many rows, and no slot is empty."""
    rows, slots = slots_for(owners, contexts, slots_each)
    if len(rows) == len(slots):
        return None
    return RowLayout(torch.from_numpy(rows).to(device), torch.from_numpy(slots).to(device))


class AttentionMemory(NamedTuple):
    """One attention layer's projections of the sources. Adjacent rows may share a context."""

    keys: Tensor  # [B, heads, S, H / heads]
    values: Tensor  # [B, heads, S, H / heads]
    bias: Tensor  # [B, 1, 1, S]: minus infinity at padding
    layout: RowLayout | None = None
    no_context: Tensor | None = None
    """When given, the second half of the rows has no context, and reads this: [1, 1, H]."""
    alignments: list[Tensor] | None = None
    """When given, attention appends its weights to it."""

    def select(self, contexts: Tensor) -> "AttentionMemory":
        keys, values, bias = (
            x.index_select(0, contexts) for x in (self.keys, self.values, self.bias)
        )
        return self._replace(keys=keys, values=values, bias=bias)


class Attention(nn.Module):
    """Scores are q·k (`dot`), q·Wk (`general`) or v·tanh(Wq + Uk + b) (`concat`, `bahdanau`).

    See Luong et al. 2015 and Bahdanau et al. 2015. `projected` is the residual blocks' form:
    scaled, with projections of queries, values and output.
    """

    def __init__(self, config: ModelConfig, projected: bool, bound: float | None = None) -> None:
        super().__init__()

        def linear(wanted: bool, bias: bool = False) -> Layer:
            return Linear(config.width, config.width, bias, bound) if wanted else _identity

        kind, each = config.attention, config.width // config.heads
        additive = kind in ("concat", "bahdanau")
        self.heads, self.each = config.heads, each
        self.scale = each**-0.5 if projected and not additive else 1.0
        self.query = linear(additive or (projected and kind == "general"), additive)
        self.key = linear(kind != "dot")
        self.value = linear(projected)
        self.output = linear(projected)
        self.energy = nn.Linear(each, 1, bias=False) if additive else None

    def _split(self, x: Tensor, contexts: int) -> Tensor:
        return x.reshape(contexts, -1, self.heads, self.each).transpose(1, 2)

    def remember(self, states: Tensor, mask: Tensor) -> AttentionMemory:
        keys = self._split(self.key(states) * self.scale, mask.shape[0])
        values = self._split(self.value(states), mask.shape[0])
        bias = keys.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)
        return AttentionMemory(keys.contiguous(), values.contiguous(), bias[:, None, None])

    def weights(self, query: Tensor, memory: AttentionMemory) -> Tensor:
        """The alignment, [B, heads, slots * T, S]."""
        q = self.query(query)
        if memory.layout:
            q = q.index_select(0, memory.layout.rows)
        q = self._split(q, memory.keys.shape[0])
        if self.energy is None:
            scores = q @ memory.keys.mT
        else:
            joined = (q[:, :, :, None] + memory.keys[:, :, None]).tanh()
            scores = functional.linear(joined, self.energy.weight.to(joined.dtype))[..., 0]
        return (scores + memory.bias).softmax(-1)

    def forward(self, query: Tensor, memory: AttentionMemory) -> Tensor:
        if memory.no_context is not None:
            query = query[: query.shape[0] // 2]
        weights = self.weights(query, memory)
        if memory.alignments is not None:
            memory.alignments.append(weights)
        context = (weights @ memory.values).transpose(1, 2)
        context = context.reshape(-1, *query.shape[1:])
        if memory.layout:
            context = context.index_select(0, memory.layout.slots)
        if memory.no_context is not None:
            context = torch.cat([context, memory.no_context.expand_as(context)])
        return self.output(context)


class DecoderState(NamedTuple):
    layers: tuple[LayerState, ...]
    memories: tuple[AttentionMemory, ...]

    def _layers(self, change: Layer) -> tuple[LayerState, ...]:
        return tuple(tuple(map(change, layer)) for layer in self.layers)

    def flat_layers(self) -> list[Tensor]:
        return list(chain(*self.layers))

    def flat(self) -> list[Tensor]:
        return [
            *self.flat_layers(),
            *(x for m in self.memories for x in (m.keys, m.values, m.bias)),
        ]

    def with_flat(self, tensors: Sequence[Tensor]) -> "DecoderState":
        """From what `flat` gives; or with the same memories, from what `flat_layers` gives."""
        rest = iter(tensors)
        layers = self._layers(lambda _: next(rest))
        memories = tuple(AttentionMemory(*three) for three in zip(rest, rest, rest, strict=True))
        return DecoderState(layers, memories or self.memories)

    def repeat(self, times: int) -> "DecoderState":
        """Each row several times over, all reading the one copy of their context."""
        return self._replace(layers=self._layers(lambda part: part.repeat_interleave(times, 0)))

    def with_rows(self, rows: Tensor, layout: RowLayout | None = None) -> "DecoderState":
        """Repeat, reorder or drop rows. With no `layout`, every context must keep as many."""
        memories = tuple(memory._replace(layout=layout) for memory in self.memories)
        return DecoderState(self._layers(lambda part: part.index_select(0, rows)), memories)

    def with_contexts(self, contexts: Tensor) -> "DecoderState":
        return self._replace(memories=tuple(memory.select(contexts) for memory in self.memories))

    def with_prior_rows(self, prior: "DecoderState") -> "DecoderState":
        """Appends as many rows again, which start from `prior`: the state for NO_CONTEXT."""
        layers = tuple(
            tuple(torch.cat([own, other.expand_as(own)]) for own, other in zip(*pair, strict=True))
            for pair in zip(self.layers, prior.layers, strict=True)
        )
        # Attention over one token can only return that token's value.
        memories = tuple(
            own._replace(no_context=other.values.view(1, 1, -1))
            for own, other in zip(self.memories, prior.memories, strict=True)
        )
        return DecoderState(layers, memories)
