"""Deep Luong: pre-norm residual blocks of a recurrent layer, attention and a feed-forward layer."""

import torch
from torch import Tensor, nn

from engine.model.attention import Attention, Memory
from engine.model.config import ModelConfig
from engine.model.recurrent import LayerState, Reader, Recurrent
from engine.model.state import State


def _feed_forward(width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, 2 * width),
        nn.GELU(),
        nn.Linear(2 * width, width),
        nn.Dropout(dropout),
    )


class EncoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        width = config.width
        self.norm = nn.LayerNorm(width)
        each = width // 2 if config.bidirectional else width
        self.reader = Reader(config.cell, width, each, config.bidirectional)
        self.mix = nn.Linear(width, width, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.feed_forward = _feed_forward(width, dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.dropout(self.mix(torch.cat(self.reader(self.norm(x), mask), -1)))
        return torch.add(x, self.feed_forward(x))


class DecoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        width = config.width
        self.norm = nn.LayerNorm(width)
        self.recurrent = Recurrent(config.cell, width, width)
        self.mix = nn.Linear(width, width, bias=False)
        self.query_norm = nn.LayerNorm(width)
        self.attention = Attention(config.attention, width, config.heads, projected=True)
        self.dropout = nn.Dropout(dropout)
        self.feed_forward = _feed_forward(width, dropout)

    def forward(self, x: Tensor, state: LayerState, memory: Memory) -> tuple[Tensor, LayerState]:
        output, state = self.recurrent(self.norm(x), state)
        x = x + self.dropout(self.mix(output))
        x = x + self.dropout(self.attention(self.query_norm(x), memory))
        return x + self.feed_forward(x), state


class ResidualCore(nn.Module):
    """The decoder starts from zeros and has no input feeding, so a layer takes a reply at once."""

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            EncoderBlock(config, dropout) for _ in range(config.encoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(config.width)
        self._blocks = [DecoderBlock(config, dropout) for _ in range(config.decoder_layers)]
        self.decoder = nn.ModuleList(self._blocks)
        self.decoder_norm = nn.LayerNorm(config.width)

    def encode(self, x: Tensor, mask: Tensor) -> State:
        for block in self.encoder:
            x = block(x, mask)
        x = self.encoder_norm(x)
        zeros = torch.zeros_like(x[:, 0])
        return State(
            tuple(block.recurrent.start(zeros) for block in self._blocks),
            tuple(block.attention.remember(x, mask) for block in self._blocks),
        )

    def decode(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        layers = []
        for block, layer, memory in zip(self._blocks, state.layers, state.memories, strict=True):
            x, after = block(x, layer, memory)
            layers.append(after)
        return self.decoder_norm(x), State(tuple(layers), state.memories)
