"""The one encoder-decoder that serves every recipe, and its default layout of residual blocks."""

from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from engine.model.classic import ClassicCore
from engine.model.config import ModelConfig
from engine.model.layers import (
    Attention,
    AttentionMemory,
    DecoderState,
    EncoderLayer,
    LayerState,
    Linear,
    Recurrent,
    dropout_layer,
)
from engine.model.sentence_encoder import SentenceEncoder, StateAdapter, recent_means
from engine.text.tokenizer import BOS, PAD


def _feed_forward(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width),
        Linear(width, 2 * width),
        nn.GELU(),
        Linear(2 * width, width),
    )


class EncoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        width = config.width
        self.norm = nn.LayerNorm(width)
        each = width // 2 if config.bidirectional else width
        self.reader = EncoderLayer(
            partial(Recurrent, config.cell, width, each), config.bidirectional
        )
        self.mix = Linear(width, width, bias=False, bound=1)
        self.dropout = dropout_layer(dropout)
        self.feed_forward = _feed_forward(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.dropout(self.mix(torch.cat(self.reader(self.norm(x), mask), -1)))
        return x + self.dropout(self.feed_forward(x))


class DecoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        width = config.width
        self.norm = nn.LayerNorm(width)
        self.recurrent = Recurrent(config.cell, width, width)
        self.mix = Linear(width, width, bias=False, bound=1)
        self.query_norm = nn.LayerNorm(width)
        self.attention = Attention(config, projected=True)
        self.dropout = dropout_layer(dropout)
        self.feed_forward = _feed_forward(width)

    def forward(
        self, x: Tensor, state: LayerState, memory: AttentionMemory
    ) -> tuple[Tensor, LayerState]:
        output, state = self.recurrent(self.norm(x), state)
        x = x + self.dropout(self.mix(output))
        x = x + self.dropout(self.attention(self.query_norm(x), memory))
        return x + self.dropout(self.feed_forward(x)), state


class ResidualCore(nn.Module):
    """Deep Luong: pre-norm blocks of a recurrent layer, attention and a feed-forward layer.

    The decoder starts from zeros and has no input feeding, so a layer takes a whole reply at once.
    """

    output_bound: float | None = None

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            EncoderBlock(config, dropout) for _ in range(config.encoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(config.width)
        self._blocks = [DecoderBlock(config, dropout) for _ in range(config.decoder_layers)]
        self.decoder = nn.ModuleList(self._blocks)
        self.decoder_norm = nn.LayerNorm(config.width)

    def encode(self, x: Tensor, mask: Tensor) -> DecoderState:
        for block in self.encoder:
            x = block(x, mask)
        x = self.encoder_norm(x)
        zeros = torch.zeros_like(x[:, 0])
        return DecoderState(
            tuple(block.recurrent.start(zeros) for block in self._blocks),
            tuple(block.attention.remember(x, mask) for block in self._blocks),
        )

    def decode(self, x: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        layers = []
        for block, layer, memory in zip(self._blocks, state.layers, state.memories, strict=True):
            x, after = block(x, layer, memory)
            layers.append(after)
        return self.decoder_norm(x), DecoderState(tuple(layers), state.memories)


class _SkipNormal(TorchFunctionMode):
    """Drawing normal values for a tensor with no storage loads torch's compiler: over a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if func is nn.init.normal_ else func(*args, **(kwargs or {}))


class Seq2Seq(nn.Module):
    def __init__(
        self, config: ModelConfig, vocabulary: int, dropout: float = 0.0, word_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocabulary, config.width)
        # A matrix that also writes the logits has to start small, so it is scaled up for reading.
        self.embedding_scale: float = config.width**0.5 if config.tie_output else 1.0
        nn.init.normal_(self.embedding.weight, std=0.5 / self.embedding_scale)
        self.word_dropout = dropout_layer(word_dropout, nn.Dropout1d)
        core = ResidualCore if config.layout == "residual" else ClassicCore
        self.core = core(config, dropout)
        self.output = None if config.tie_output else nn.Linear(config.width, vocabulary, bias=False)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary))
        self.sentence_encoder = None
        if sentences := config.sentence_encoder:
            self.sentence_encoder = SentenceEncoder(sentences)
            self.adapter = StateAdapter(sentences, config.width, dropout)

    @classmethod
    def of(cls, config: ModelConfig, vocabulary: int, weights: dict[str, Tensor]) -> Self:
        """Built without storage first, so that no config can ask for more memory than `weights`."""
        with torch.device("meta"), _SkipNormal():
            model = cls(config, vocabulary)
        model.load_state_dict({k: v.float().contiguous() for k, v in weights.items()}, assign=True)
        return model

    def rebuilt(self) -> Self:
        """A copy for inference. It shares the weights' memory."""
        copy = self.of(self.config, len(self.output_bias), self.state_dict())
        return copy.eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.output_bias.device

    def _embed(self, ids: Tensor) -> Tensor:
        return self.word_dropout(self.embedding(ids) * self.embedding_scale)

    def encode(self, source: Tensor, states: Tensor | None = None) -> DecoderState:
        """`states` are the sentence encoder's for this source, if they are at hand."""
        if self.sentence_encoder is None:
            return self.core.encode(self._embed(source), source != PAD)
        states = self.sentence_encoder(source) if states is None else states
        context = self.sentence_encoder.context_head(recent_means(source, states))
        return self.core.encode(self.adapter(source, states, context), source != PAD)

    @property
    def output_weight(self) -> Tensor:
        return (self.embedding if self.output is None else self.output).weight

    def logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.output_weight, self.output_bias).float()

    def decode(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """The decoder's output, [B, T, H], after each of `tokens`, [B, T]."""
        return self.core.decode(self._embed(tokens), state)

    def alignment(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """The last attention layer's weights after each of `tokens`, over all heads: [B, T, S]."""
        found: list[Tensor] = []
        memories = *state.memories[:-1], state.memories[-1]._replace(alignments=found)
        _, after = self.decode(tokens, state._replace(memories=memories))
        return torch.cat(found, 2).mean(1), state._replace(layers=after.layers)

    def read(self, state: DecoderState, target: Tensor) -> Tensor:
        """What predicts each token of `target`, [B, T, H], in one pass."""
        return self.decode(shifted(target), state)[0]

    def forward(self, source: Tensor, target: Tensor, teacher_forced: bool = True) -> Tensor:
        """Each token's negative log-likelihood, [B, T]; zero at padding.

        Without teacher forcing, each step reads the model's own guess.
        """
        state = self.encode(source)
        if teacher_forced:
            return _cross_entropy(self.logits(self.read(state, target)), target)
        token, steps = torch.full_like(target[:, :1], BOS), []
        for _ in range(target.shape[1]):
            hidden, state = self.decode(token, state)
            steps.append(self.logits(hidden))
            token = steps[-1].argmax(-1)
        return _cross_entropy(torch.cat(steps, 1), target)


def shifted(target: Tensor) -> Tensor:
    """What the decoder reads to predict `target`: BOS, then all but its last token."""
    return functional.pad(target[:, :-1], (1, 0), value=BOS)


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    flat = functional.cross_entropy(
        logits.flatten(0, 1), target.flatten(), ignore_index=PAD, reduction="none"
    )
    return flat.view_as(target)
