"""Attention over the encoder's states (Luong et al. 2015; Bahdanau et al. 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from engine.model.config import AttentionKind


class Memory(NamedTuple):
    """What one attention layer keeps of the source, so that no step projects it again."""

    keys: Tensor  # [B, heads, S, H / heads]
    values: Tensor  # [B, heads, S, H / heads]
    bias: Tensor  # [B, 1, 1, S]: minus infinity at padding

    def select(self, rows: Tensor) -> "Memory":
        return Memory(*(part.index_select(0, rows) for part in self))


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
        self.scale = (width // heads) ** -0.5 if projected else 1.0
        self.query = _linear(width, additive or (projected and kind == "general"), additive)
        self.key = _linear(width, kind != "dot")
        self.value = _linear(width, projected)
        self.output = _linear(width, projected)
        self.energy = nn.Linear(width // heads, 1, bias=False) if additive else None

    def _split(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, -1)).transpose(1, 2)

    def remember(self, states: Tensor, mask: Tensor) -> Memory:
        keys, values = self._split(self.key(states)), self._split(self.value(states))
        bias = keys.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)
        return Memory(keys.contiguous(), values.contiguous(), bias[:, None, None])

    def weights(self, query: Tensor, memory: Memory) -> Tensor:
        """The alignment, [B, heads, T, S]."""
        q = self._split(self.query(query))
        if self.energy is None:
            scores = (q * self.scale) @ memory.keys.mT
        else:
            scores = self.energy((q[:, :, :, None] + memory.keys[:, :, None]).tanh())[..., 0]
        return (scores + memory.bias).softmax(-1)

    def forward(self, query: Tensor, memory: Memory) -> Tensor:
        context = self.weights(query, memory) @ memory.values
        output: Tensor = self.output(context.transpose(1, 2).flatten(2))
        return output
