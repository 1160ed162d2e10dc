"""Attention over the encoder's states (Luong et al. 2015; Bahdanau et al. 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from engine.model.config import AttentionKind


class Seating(NamedTuple):
    """Which context each row reads, once some contexts have fewer rows than others."""

    rows: Tensor  # [B * seats]: the row in each of a context's seats; any row where it is empty
    seats: Tensor  # [rows]: the reverse


class Memory(NamedTuple):
    """What one attention layer keeps of the sources, so that no step projects them again.

    Several rows may read one context, in place of a copy each. They stand together.
    """

    keys: Tensor  # [B, heads, S, H / heads]
    values: Tensor  # [B, heads, S, H / heads]
    bias: Tensor  # [B, 1, 1, S]: minus infinity at padding
    seating: Seating | None = None
    blank: Tensor | None = None
    """When given, the second half of the rows has no context, and reads this: [1, 1, H]."""

    def select(self, contexts: Tensor) -> "Memory":
        keys, values, bias = (
            x.index_select(0, contexts) for x in (self.keys, self.values, self.bias)
        )
        return self._replace(keys=keys, values=values, bias=bias)


def _linear(width: int, wanted: bool, bias: bool = False) -> nn.Module:
    return nn.Linear(width, width, bias) if wanted else nn.Identity()


class Attention(nn.Module):
    """Scores are q·k (`dot`), q·Wk (`general`) or v·tanh(Wq + Uk + b) (`concat`, `bahdanau`).

    `projected` is the residual blocks' form: scaled, with projections of queries, values and
    output.
    """

    def __init__(self, kind: AttentionKind, width: int, heads: int, projected: bool) -> None:
        super().__init__()
        additive = kind in ("concat", "bahdanau")
        self.heads = heads
        self.scale = (width // heads) ** -0.5 if projected and not additive else 1.0
        self.query = _linear(width, additive or (projected and kind == "general"), additive)
        self.key = _linear(width, kind != "dot")
        self.value = _linear(width, projected)
        self.output = _linear(width, projected)
        self.energy = nn.Linear(width // heads, 1, bias=False) if additive else None
        self.in_float64 = False

    def _split(self, x: Tensor, contexts: int) -> Tensor:
        heads = x.reshape(contexts, -1, self.heads, x.shape[-1] // self.heads).transpose(1, 2)
        return heads.double() if self.in_float64 else heads

    def remember(self, states: Tensor, mask: Tensor) -> Memory:
        keys = self._split(self.key(states) * self.scale, len(mask))
        values = self._split(self.value(states), len(mask))
        bias = keys.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)
        return Memory(keys.contiguous(), values.contiguous(), bias[:, None, None])

    def weights(self, query: Tensor, memory: Memory) -> Tensor:
        """The alignment, [B, heads, seats * T, S]."""
        q = self.query(query)
        if memory.seating:
            q = q.index_select(0, memory.seating.rows)
        q = self._split(q, memory.keys.shape[0])
        if self.energy is None:
            scores = q @ memory.keys.mT
        else:
            scores = self.energy((q[:, :, :, None] + memory.keys[:, :, None]).tanh())[..., 0]
        return (scores + memory.bias).softmax(-1)

    def forward(self, query: Tensor, memory: Memory) -> Tensor:
        if memory.blank is not None:
            query = query[: query.shape[0] // 2]
        context = (self.weights(query, memory) @ memory.values).transpose(1, 2)
        context = context.reshape(-1, *query.shape[1:])
        if memory.seating:
            context = context.index_select(0, memory.seating.seats)
        if memory.blank is not None:
            context = torch.cat([context, memory.blank.expand_as(context)])
        output: Tensor = self.output(context.float() if self.in_float64 else context)
        return output
