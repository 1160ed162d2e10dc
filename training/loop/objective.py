"""What the trainer needs to know of a model and its data, and a loss that saves memory."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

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
    min_steps = 1
    """Taken even when the time is up."""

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


class _CrossEntropy(torch.autograd.Function):
    """The output layer and its cross-entropy as one function, with one [tokens, V] tensor."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None, target: Tensor, real: Tensor
    ) -> Tensor:
        scores = functional.linear(hidden, weight, bias)
        # In place, and in the scores' own type: the kernel sums in float32 regardless.
        chances = torch.softmax(scores, 1, out=scores)
        right = chances.gather(1, target[:, None])
        # What is left is the gradient of each token's loss with respect to its scores.
        ctx.save_for_backward(chances.scatter_(1, target[:, None], right - 1), hidden, weight, real)
        # The floor, at 87 nats, bounds only the loss that is reported.
        return -(right[:, 0].float().clamp(min=torch.finfo().tiny).log() * real).sum()

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        errors, hidden, weight, real = ctx.saved_tensors
        share, dtype = (outer[0] * real)[:, None], errors.dtype
        _, for_weight, for_bias, *_ = ctx.needs_input_grad
        return (
            (errors @ weight.to(dtype)) * share,
            errors.T @ (hidden * share).to(dtype) if for_weight else None,
            (share.T.to(dtype) @ errors)[0] if for_bias else None,
            None,
            None,
        )


def summed_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, target: Tensor, ignored: int, skip: bool
) -> Tensor:
    """The negative log-likelihood of `target`, [...], under the logits of `hidden`, [..., H].

    With `skip`, no logits are made for ignored places; finding those would wait for a GPU.
    """
    hidden, target = hidden.flatten(0, -2), target.flatten()
    if skip:
        places = (target != ignored).nonzero()[:, 0]
        hidden, target = hidden.index_select(0, places), target[places]
    real = target != ignored
    loss: Tensor = _CrossEntropy.apply(hidden, weight, bias, target * real, real)  # type: ignore[no-untyped-call]
    return loss
