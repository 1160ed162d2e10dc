"""The textbook layout: stacked recurrent layers, the decoder starting where the encoder ended."""

from typing import cast

import torch
from torch import Tensor, nn

from engine.model.attention import Attention
from engine.model.config import ModelConfig
from engine.model.recurrent import Reader, Recurrent
from engine.model.state import State

_INPUT_GAIN = {"gru": 1.5, "lstm": 2.5}


class ClassicCore(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        width, kind = config.width, config.attention
        self.attends_first = kind == "bahdanau"
        self.bridge = config.bridge
        each = width // 2 if config.bridge == "joined" and config.bidirectional else width
        stacked = 2 * each if config.bidirectional else each
        self.encoder = nn.ModuleList(
            Reader(config.cell, stacked if n else width, each, config.bidirectional)
            for n in range(config.encoder_layers)
        )
        inputs = [2 * width if self.attends_first else width]
        inputs += [width] * (config.decoder_layers - 1)
        self.decoder = nn.ModuleList(Recurrent(config.cell, size, width) for size in inputs)
        self.dropout = nn.Dropout(dropout)
        self.attention = None
        if kind != "none":
            self.attention = Attention(kind, width, config.heads, projected=False)
            self.combine = nn.Linear(2 * width, width)
        for name, weight in self.named_parameters():
            if "weight_ih" in name:
                # At torch's default scale, the gates shrink a signal away within three layers.
                nn.init.normal_(weight, std=_INPUT_GAIN[config.cell] * weight.shape[1] ** -0.5)

    def _merge(self, directions: list[Tensor]) -> Tensor:
        if self.bridge == "joined":
            return torch.cat(directions, -1)
        return sum(directions[1:], directions[0])

    def encode(self, x: Tensor, mask: Tensor) -> State:
        rows, last = torch.arange(len(x), device=x.device), mask.sum(1) - 1
        layers = cast(list[Recurrent], list(self.decoder))
        depth, listed = len(layers), self.bridge == "listed"
        ends: list[Tensor] = []
        for reader in self.encoder:
            ahead, *back = reader(self.dropout(x), mask)
            x = torch.cat([ahead, *back], -1)
            finals = [ahead[rows, last], *(output[:, 0] for output in back)]
            ends += finals if listed else [self._merge(finals)]
        # A decoder that is deeper than the encoder starts its lower layers from the lowest end.
        ends = ends[:1] * (depth - len(ends)) + (ends[:depth] if listed else ends[-depth:])
        states = self._merge([ahead, *back])
        return State(
            tuple(layer.start(end) for layer, end in zip(layers, ends, strict=True)),
            () if self.attention is None else (self.attention.remember(states, mask),),
        )

    def _recur(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        layers = []
        for layer, before in zip(self.decoder, state.layers, strict=True):
            x, after = layer(self.dropout(x), before)
            layers.append(after)
        return x, State(tuple(layers), state.memories)

    def decode(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        if self.attention is None:
            return self._recur(x, state)
        if self.attends_first:
            # Bahdanau: the state before a token chooses the context that is read with it.
            steps = []
            for token in torch.split(x, 1, dim=1):
                context = self.attention(state.layers[-1][0][:, None], state.memories[0])
                output, state = self._recur(torch.cat([token, context], -1), state)
                steps.append(torch.cat([output, context], -1))
            joined = torch.cat(steps, 1)
        else:
            output, state = self._recur(x, state)
            joined = torch.cat([output, self.attention(output, state.memories[0])], -1)
        return self.combine(joined).tanh(), state  # Luong et al. 2015, equation 5
