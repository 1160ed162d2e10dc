"""Muon for the inner matrices and AdamW for the rest, with the schedule and the weight average."""

import copy
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from engine.model.seq2seq import Seq2Seq

_WARM_UP, _DECAY = 0.02, 0.6
_MOMENTUM = 0.95
_AVERAGE_POWER = 20  # the average spans about the last 1/20 of the steps so far


def schedule(progress: float) -> float:
    """The share of the peak rate: a short warm-up, a plateau, then a linear decay."""
    return max(0.01, min(progress / _WARM_UP, 1.0, (1 - progress) / _DECAY))


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of [N, rows, columns] towards 1 (Newton-Schulz; Jordan 2024)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x


class Optimizer:
    """torch's own Muon always computes in bfloat16, which most processors only emulate."""

    def __init__(self, model: Seq2Seq, weight_decay: float, dtype: torch.dtype) -> None:
        self._weight_decay, self._dtype = weight_decay, dtype
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        outer, vectors = [], []
        for name, weight in model.named_parameters():
            if weight.dim() == 1 or len(weight) == 1:
                vectors.append(weight)
            elif name.startswith("core."):
                by_shape[weight.shape].append(weight)
            else:
                outer.append(weight)
        self._inner = [(same, torch.zeros_like(torch.stack(same))) for same in by_shape.values()]
        groups: list[dict[str, Any]] = [{"params": outer}, {"params": vectors, "weight_decay": 0.0}]
        self._adam = torch.optim.AdamW(
            groups,
            betas=(0.9, 0.98),
            weight_decay=weight_decay,
            fused=True,
        )

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        for weights, momentum in self._inner:
            gradients = torch.stack([w.grad for w in weights if w.grad is not None])
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalize(gradients.lerp_(momentum, _MOMENTUM).to(self._dtype))
            size = 0.2 * max(weights[0].shape) ** 0.5  # matches the size of AdamW's updates
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - rate * self._weight_decay).add_(update, alpha=-rate * size)


class WeightAverage:
    """A copy of the model that trails it, smoothing out the noise of the latest steps."""

    def __init__(self, model: Seq2Seq) -> None:
        self.model = copy.deepcopy(model).eval().requires_grad_(False).to(model.device)
        self._pairs = list(zip(self.model.parameters(), model.parameters(), strict=True))
        self._steps = 0

    @torch.no_grad()
    def update(self) -> None:
        share = _AVERAGE_POWER / (self._steps + _AVERAGE_POWER)
        self._steps += 1
        for average, weight in self._pairs:
            average.lerp_(weight, share)
