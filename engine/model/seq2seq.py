"""The one encoder-decoder that serves every recipe."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from engine.model.classic import ClassicCore
from engine.model.config import ModelConfig
from engine.model.residual import ResidualCore
from engine.model.state import State
from engine.text.tokenizer import BOS, PAD


def pad(rows: Sequence[Sequence[int] | NDArray[np.int32]]) -> Tensor:
    """Rows of ids as one [B, longest] tensor, padded on the right."""
    batch = np.full((len(rows), max(map(len, rows))), PAD, dtype=np.int64)
    for padded, row in zip(batch, rows, strict=True):
        padded[: len(row)] = row
    return torch.from_numpy(batch)


class Seq2Seq(nn.Module):
    def __init__(
        self, config: ModelConfig, vocabulary: int, dropout: float = 0.0, word_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocabulary, config.width)
        nn.init.normal_(self.embedding.weight, std=0.5 * config.width**-0.5)
        self.word_dropout = nn.Dropout1d(word_dropout)
        self.core = (ResidualCore if config.layout == "residual" else ClassicCore)(config, dropout)
        self.output = None if config.tie_output else nn.Linear(config.width, vocabulary, bias=False)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary))

    @property
    def device(self) -> torch.device:
        return self.output_bias.device

    def _embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.word_dropout(self.embedding(ids) * self.config.width**0.5)
        return embedded

    def encode(self, source: Tensor) -> State:
        return self.core.encode(self._embed(source), source != PAD)

    def logits(self, hidden: Tensor) -> Tensor:
        weight = (self.embedding if self.output is None else self.output).weight
        return functional.linear(hidden, weight, self.output_bias).float()

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State]:
        """The next token's logits, [B, V], after `token`, [B]."""
        hidden, state = self.core.decode(self._embed(token[:, None]), state)
        return self.logits(hidden[:, 0]), state

    def losses(self, state: State, target: Tensor) -> Tensor:
        """Each token's negative log-likelihood, [B, T], in one pass; zero at padding."""
        previous = functional.pad(target[:, :-1], (1, 0), value=BOS)
        hidden, _ = self.core.decode(self._embed(previous), state)
        logits = self.logits(hidden).flatten(0, 1)
        losses = functional.cross_entropy(
            logits, target.flatten(), ignore_index=PAD, reduction="none"
        )
        return losses.view_as(target)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.losses(self.encode(source), target)
