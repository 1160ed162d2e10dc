"""What the trainer needs to know of a model and its data."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from training.data.pairs import Indexes

M = TypeVar("M", bound=nn.Module)
Samples = list[tuple[str, str]]


class Objective(ABC, Generic[M]):
    """Examples are numbered from 0. A batch's loss is a sum of terms, such as one a token."""

    model: M
    chance_loss: float
    """What one term costs a model that guesses at random."""
    fits_graphs = False
    """Whether `inputs` can come in a few fixed shapes, and `loss` reads no value in Python."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def epoch(self, rng: np.random.Generator, size: int, fixed_shapes: bool) -> list[Indexes]:
        """The next epoch's batches."""

    @abstractmethod
    def inputs(self, rows: Indexes, seed: int, fixed_rows: int | None) -> tuple[Any, ...]:
        """The arguments of `loss`. Tensors have a row for each example, so that they can be cut."""

    @abstractmethod
    def loss(self, *inputs: Any) -> Tensor: ...

    @abstractmethod
    def validate(self, model: M) -> tuple[dict[str, float], Samples]:
        """Scores, of which the lowest `perplexity` marks the best weights."""

    def terms(self, rows: Indexes) -> int:
        return len(rows)

    def largest(self) -> list[int]:
        """The examples that need the most memory."""
        return [0]
