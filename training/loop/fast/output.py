"""The output layer and its cross-entropy as one function, with one [tokens, V] tensor in all."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class _CrossEntropy(torch.autograd.Function):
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
