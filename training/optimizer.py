"""The optimisers, and the weight average."""

import copy
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from engine.model.seq2seq import Seq2Seq
from training.recipes.config import TrainConfig

_MOMENTUM = 0.95
_AVERAGE_POWER = 20  # the average spans about the last 1/20 of the steps so far


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of [N, rows, columns] towards 1 (Newton-Schulz; Jordan 2024)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x.mT if tall else x


class Optimizer:
    """Adam, SGD, or Muon on the inner matrices with AdamW on the rest.

    torch's own Muon always computes in bfloat16, which most processors only emulate.
    """

    def __init__(self, model: Seq2Seq, config: TrainConfig, dtype: torch.dtype) -> None:
        self._config, self._dtype = config, dtype
        named = [
            (name, weight) for name, weight in model.named_parameters() if weight.requires_grad
        ]
        self._weights = [weight for _, weight in named]
        inner: dict[tuple[float, torch.Size], list[Tensor]] = defaultdict(list)
        outer: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for name, weight in named:
            encodes = name.startswith(("embedding", "core.encoder"))
            ratio = 1.0 if encodes else config.decoder_rate_ratio
            matrix = weight.dim() == 2 and min(weight.shape) > 1
            if matrix and config.optimizer == "muon" and name.startswith("core."):
                inner[ratio, weight.shape].append(weight)
            else:
                outer[ratio, config.weight_decay if matrix else 0.0].append(weight)
        self._inner = [(ratio, same) for (ratio, _), same in inner.items()]
        self._momenta = [torch.zeros_like(torch.stack(same)) for same in inner.values()]
        groups: list[dict[str, Any]] = [
            {"params": weights, "ratio": ratio, "weight_decay": decay}
            for (ratio, decay), weights in outer.items()
        ]
        betas = (0.9, 0.98 if config.optimizer == "muon" else 0.999)
        self._outer = (
            torch.optim.SGD(groups)
            if config.optimizer == "sgd"
            else torch.optim.AdamW(groups, betas=betas, fused=True)
        )

    def state_dict(self) -> dict[str, Any]:
        return {"outer": self._outer.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._outer.load_state_dict(state["outer"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        if self._config.clip_by == "norm":
            torch.nn.utils.clip_grad_norm_(self._weights, self._config.clip)
        else:
            torch.nn.utils.clip_grad_value_(self._weights, self._config.clip)
        for group in self._outer.param_groups:
            group["lr"] = rate * group["ratio"]
        self._outer.step()
        for (ratio, weights), momentum in zip(self._inner, self._momenta, strict=True):
            self._muon(weights, momentum, rate * ratio)

    def _muon(self, weights: list[Tensor], momentum: Tensor, rate: float) -> None:
        gradients = torch.stack([w.grad for w in weights if w.grad is not None])
        momentum.lerp_(gradients, 1 - _MOMENTUM)
        updates = orthogonalize(gradients.lerp_(momentum, _MOMENTUM).to(self._dtype))
        size = 0.2 * max(weights[0].shape) ** 0.5  # matches the size of AdamW's updates
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(1 - rate * self._config.weight_decay).add_(update, alpha=-rate * size)


class WeightAverage:
    """A copy of the model that trails it, smoothing out the noise of the latest steps."""

    def __init__(self, model: Seq2Seq, enabled: bool) -> None:
        self.model = copy.deepcopy(model).eval().requires_grad_(False).to(model.device)
        self._pairs = list(zip(self.model.parameters(), model.parameters(), strict=True))
        self._enabled = enabled

    @torch.no_grad()
    def update(self, steps_before: int) -> None:
        share = _AVERAGE_POWER / (steps_before + _AVERAGE_POWER) if self._enabled else 1.0
        for average, weight in self._pairs:
            average.lerp_(weight, share)
