"""Recurrent layers that read a whole sequence or take one step, on the same weights."""

import torch
from torch import Tensor, nn

from engine.model.config import Cell

LayerState = tuple[Tensor, ...]
"""(h,) for a GRU and (h, c) for an LSTM, each [B, H]."""


class Recurrent(nn.Module):
    """One left-to-right layer."""

    def __init__(self, cell: Cell, inputs: int, width: int) -> None:
        super().__init__()
        self.rnn = (nn.LSTM if cell == "lstm" else nn.GRU)(inputs, width, batch_first=True)

    def start(self, hidden: Tensor) -> LayerState:
        """The state whose output is `hidden`, with an empty cell."""
        return (hidden, torch.zeros_like(hidden)) if isinstance(self.rnn, nn.LSTM) else (hidden,)

    def forward(self, x: Tensor, state: LayerState | None = None) -> tuple[Tensor, LayerState]:
        state = state or self.start(x.new_zeros(len(x), self.rnn.hidden_size))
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
    firsts = torch.arange(0, mask.numel(), x.shape[1], device=x.device)
    return x.flatten(0, 1).index_select(0, (firsts[:, None] + order).flatten()).view_as(x)


class Reader(nn.Module):
    """An encoder layer. Two one-way passes stand in for packing, so padding reaches neither."""

    def __init__(self, cell: Cell, inputs: int, width: int, bidirectional: bool) -> None:
        super().__init__()
        self.ahead = Recurrent(cell, inputs, width)
        self.back = Recurrent(cell, inputs, width) if bidirectional else None

    def forward(self, x: Tensor, mask: Tensor) -> list[Tensor]:
        """Each direction's outputs, [B, S, H], in the source's order."""
        outputs = [self.ahead(x)[0]]
        if self.back is not None:
            outputs.append(reverse_rows(self.back(reverse_rows(x, mask))[0], mask))
        return outputs
