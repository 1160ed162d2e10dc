"""The textbook layout: stacked recurrent layers, the decoder starting where the encoder ended."""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from engine.model.config import ModelConfig
from engine.model.layers import (
    Attention,
    DecoderState,
    EncoderLayer,
    Linear,
    Recurrent,
    dropout_layer,
)

_INPUT_GAIN = {"gru": 1.5, "lstm": 2.5}


class ClassicCore(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        width, kind = config.width, config.attention
        self.attends_first = kind == "bahdanau"
        self.bridge = config.bridge
        each = width // 2 if config.bridge == "joined" and config.bidirectional else width
        stacked = 2 * each if config.bidirectional else each
        # A recurrent layer's output lies within ±1, and the sum of two directions within ±2.
        bound = 2 if config.bidirectional and config.bridge != "joined" else 1
        self.output_bound: float | None = None if kind == "none" else 1
        first = partial(Recurrent, config.cell, width, each)
        later = partial(Recurrent, config.cell, stacked, each, 1)
        self.encoder = nn.ModuleList(
            EncoderLayer(later if n else first, config.bidirectional)
            for n in range(config.encoder_layers)
        )
        decoder = partial(Recurrent, config.cell, state_bound=bound)
        inputs = 2 * width if self.attends_first else width
        self.decoder = nn.ModuleList(
            decoder(width, width, bound) if n else decoder(inputs, width)
            for n in range(config.decoder_layers)
        )
        self.dropout = dropout_layer(dropout)
        self.attention = None
        if kind != "none":
            self.attention = Attention(config, projected=False, bound=bound)
            self.combine = Linear(2 * width, width, bound=bound)
        for layer in self.modules():
            if isinstance(layer, Recurrent):
                # At torch's default scale, the gates shrink a signal away within three layers.
                weight = next(layer.rnn.parameters())
                nn.init.normal_(weight, std=_INPUT_GAIN[config.cell] * weight.shape[1] ** -0.5)

    def _merge(self, directions: list[Tensor]) -> Tensor:
        if self.bridge == "joined":
            return torch.cat(directions, -1)
        return sum(directions[1:], directions[0])

    def encode(self, x: Tensor, mask: Tensor) -> DecoderState:
        rows, last = torch.arange(x.shape[0], device=x.device), mask.sum(1) - 1
        layers = cast(list[Recurrent], list(self.decoder))
        depth, listed = len(layers), self.bridge == "listed"
        ends: list[Tensor] = []
        for layer in self.encoder:
            ahead, *back = layer(self.dropout(x), mask)
            x = torch.cat([ahead, *back], -1)
            finals = [ahead[rows, last], *(output[:, 0] for output in back)]
            ends += finals if listed else [self._merge(finals)]
        # A decoder that is deeper than the encoder starts its lower layers from the lowest end.
        ends = ends[:1] * (depth - len(ends)) + (ends[:depth] if listed else ends[-depth:])
        states = self._merge([ahead, *back])
        return DecoderState(
            tuple(layer.start(end) for layer, end in zip(layers, ends, strict=True)),
            () if self.attention is None else (self.attention.remember(states, mask),),
        )

    def _recur(self, x: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        layers = []
        for layer, before in zip(self.decoder, state.layers, strict=True):
            x, after = layer(self.dropout(x), before)
            layers.append(after)
        return x, DecoderState(tuple(layers), state.memories)

    def decode(self, x: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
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
