"""Muon (Jordan 2024). torch's own always computes in bfloat16, which most processors emulate."""

from functools import reduce

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS, _A, _B, _C = 5, 3.4445, -4.775, 2.0315


def _factor(gram: Tensor) -> Tensor:
    """An iteration multiplies X by this polynomial of X Xᵀ, plus _A times the identity."""
    return torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)


def _iterate(x: Tensor) -> Tensor:
    for _ in range(_ITERATIONS):
        x = torch.baddbmm(x, _factor(x @ x.mT), x, beta=_A)
    return x


def _iterate_on_gram(x: Tensor) -> Tensor:
    """The same, on the small square alone. It squares the rounding error, so it needs float32."""
    gram = x @ x.mT
    factors: list[Tensor] = []
    for _ in range(_ITERATIONS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(_factor(gram))
        factors[-1].diagonal(dim1=1, dim2=2).add_(_A)
    return reduce(torch.bmm, [*reversed(factors), x])


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of [N, rows, columns] towards 1, by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    oblong = x.shape[2] > 1.5 * x.shape[1]  # where the two cost the same
    x = _iterate_on_gram(x) if oblong and x.dtype == torch.float32 else _iterate(x)
    return x.mT if tall else x


def direction(gradients: Tensor, momentum: Tensor, dtype: torch.dtype) -> Tensor:
    """For stacked gradients, which it overwrites; as large as AdamW's would be."""
    momentum.lerp_(gradients, 1 - _MOMENTUM)
    updates = orthogonalize(gradients.lerp_(momentum, _MOMENTUM).to(dtype))
    return gradients.copy_(updates).mul_(0.2 * max(gradients.shape[1:]) ** 0.5)
