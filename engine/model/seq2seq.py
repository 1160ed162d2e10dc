"""The one encoder-decoder that serves every recipe."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from engine.model.classic import ClassicCore
from engine.model.config import ModelConfig
from engine.model.residual import ResidualCore
from engine.model.sentence_encoder import SentenceEncoder, StateAdapter, recent_means
from engine.model.state import State
from engine.text.tokenizer import BOS, PAD


def pad(rows: Sequence[Sequence[int]]) -> Tensor:
    """Rows of ids as one [B, longest] tensor, padded on the right."""
    lengths = np.fromiter(map(len, rows), np.intp)
    batch = np.full((len(rows), lengths.max()), PAD, dtype=np.int64)
    batch[np.arange(batch.shape[1]) < lengths[:, None]] = np.fromiter(chain(*rows), np.int64)
    return torch.from_numpy(batch)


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
        self.word_dropout = nn.Dropout1d(word_dropout)
        self.core = (ResidualCore if config.layout == "residual" else ClassicCore)(config, dropout)
        self.output = None if config.tie_output else nn.Linear(config.width, vocabulary, bias=False)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary))
        self.sentence_encoder = None
        if sentences := config.sentence_encoder:
            self.sentence_encoder = SentenceEncoder(sentences)
            self.adapter = StateAdapter(sentences, config.width, dropout)
        self.head: Callable[[Tensor], Tensor] | None = None
        """A faster stand-in for the output layer, in a copy that only decodes."""

    @classmethod
    def of(cls, config: ModelConfig, vocabulary: int, weights: dict[str, Tensor]) -> "Seq2Seq":
        """Built without storage first, so that no config can ask for more memory than `weights`."""
        with torch.device("meta"), _SkipNormal():
            model = cls(config, vocabulary)
        model.load_state_dict({k: v.float().contiguous() for k, v in weights.items()}, assign=True)
        return model

    @property
    def device(self) -> torch.device:
        return self.output_bias.device

    def _embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.word_dropout(self.embedding(ids) * self.embedding_scale)
        return embedded

    def encode(self, source: Tensor, states: Tensor | None = None) -> State:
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
        if self.head is not None:
            return self.head(hidden)
        return functional.linear(hidden, self.output_weight, self.output_bias).float()

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State]:
        """The next token's logits, [B, V], after `token`, [B, 1]."""
        hidden, state = self.core.decode(self._embed(token), state)
        return self.logits(hidden.squeeze(1)), state

    def read(self, state: State, target: Tensor) -> Tensor:
        """What predicts each token of `target`, [B, T, H], in one pass."""
        previous = functional.pad(target[:, :-1], (1, 0), value=BOS)
        return self.core.decode(self._embed(previous), state)[0]

    def losses(self, state: State, target: Tensor) -> Tensor:
        """Each token's negative log-likelihood, [B, T]; zero at padding."""
        return _cross_entropy(self.logits(self.read(state, target)), target)

    def forward(self, source: Tensor, target: Tensor, teacher_forced: bool = True) -> Tensor:
        """The losses. Without teacher forcing, each step reads the model's own guess."""
        state = self.encode(source)
        if teacher_forced:
            return self.losses(state, target)
        token, steps = torch.full_like(target[:, :1], BOS), []
        for _ in range(target.shape[1]):
            logits, state = self.step(token, state)
            steps.append(logits)
            token = logits.argmax(-1, keepdim=True)
        return _cross_entropy(torch.stack(steps, 1), target)


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    flat = functional.cross_entropy(
        logits.flatten(0, 1), target.flatten(), ignore_index=PAD, reduction="none"
    )
    return flat.view_as(target)
