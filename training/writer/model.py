"""An LSTM that reads word vectors and predicts the next one."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from engine.model.layers import Recurrent

CONTEXT = 20
"""How many words a prediction rests on."""


class Writer(nn.Module):
    """The word vectors have unit length and stay fixed; only the LSTM and its head learn."""

    vectors: Tensor

    def __init__(self, words: Sequence[str], vectors: Tensor, width: int) -> None:
        super().__init__()
        self.words, self.width = list(words), width
        self._ids = {word: place for place, word in enumerate(words)}
        self.register_buffer("vectors", vectors)
        self.lstm = Recurrent("lstm", vectors.shape[1], width)
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(width, vectors.shape[1])
        # Cosines lie within ±1, which a softmax over thousands of words could hardly tell apart.
        self.log_scale = nn.Parameter(torch.tensor(3.0))

    @property
    def unknown(self) -> int:
        """The id of every other word, which reads as a zero vector and is never predicted."""
        return len(self.words)

    def encode(self, words: Iterable[str]) -> Tensor:
        ids = [self._ids.get(word, self.unknown) for word in words]
        return torch.tensor(ids, device=self.vectors.device)

    def forward(self, ids: Tensor) -> Tensor:
        """The vector expected after each word, scaled: [B, T] to [B, T, vector]."""
        read = self.vectors[ids.clamp(max=self.unknown - 1)] * (ids != self.unknown)[..., None]
        # The LSTM's initial weights suit inputs of unit variance.
        hidden, _ = self.lstm(self.dropout(read * read.shape[-1] ** 0.5))
        return normalize(self.head(self.dropout(hidden)), dim=-1) * self.log_scale.exp()

    def next_scores(self, contexts: Tensor) -> Tensor:
        """Logits, [B, V], for the word after each row: cosine similarities, scaled."""
        return self.forward(contexts[:, -CONTEXT:])[:, -1] @ self.vectors.T
