"""The optimisers, and the weight average.

Both can be captured in a CUDA graph: numbers that change are tensors, and state keeps its address.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from training.recipes.config import TrainConfig

_AVERAGE_POWER = 20  # the average spans about the last 1/20 of the steps so far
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
    """The same, on the smaller X Xᵀ alone. That squares rounding errors, so it needs float32."""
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


def _muon_direction(gradients: Tensor, momentum: Tensor, dtype: torch.dtype) -> Tensor:
    """Muon (Jordan 2024), scaled to match AdamW. It overwrites the stacked `gradients`.

    torch's own Muon always computes in bfloat16, which most processors emulate.
    """
    momentum.lerp_(gradients, 1 - _MOMENTUM)
    updates = orthogonalize(gradients.lerp_(momentum, _MOMENTUM).to(dtype))
    return gradients.copy_(updates).mul_(0.2 * max(gradients.shape[1:]) ** 0.5)


def _gradients(weights: list[Tensor]) -> list[Tensor]:
    """Without attention, a decoder may leave some of the encoder's layers unread."""
    return [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]


def _adam_state(weight: Tensor) -> dict[str, Tensor]:
    moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
    return {**moments, "step": weight.new_zeros(())}


class Optimizer:
    """Adam, SGD, or Muon on the inner matrices with AdamW on the rest."""

    def __init__(self, model: nn.Module, config: TrainConfig, dtype: torch.dtype) -> None:
        self._config, self._dtype = config, dtype
        named = [(name, w) for name, w in model.named_parameters() if w.requires_grad]
        self._weights: list[Tensor] = [weight for _, weight in named]
        self._inner: dict[tuple[float, torch.Size], list[Tensor]] = defaultdict(list)
        self._outer: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for name, weight in named:
            encodes = name.startswith(("embedding", "core.encoder", "layers"))
            ratio = 1.0 if encodes else config.decoder_rate_ratio
            matrix = weight.dim() == 2 and min(weight.shape) > 1
            if matrix and config.optimizer == "muon" and name.startswith("core."):
                self._inner[ratio, weight.shape].append(weight)
            else:
                self._outer[ratio, config.weight_decay if matrix else 0.0].append(weight)
        self._momenta = [torch.zeros_like(torch.stack(same)) for same in self._inner.values()]
        adapted = [] if config.optimizer == "sgd" else self._outer.values()
        self._moments = {weight: _adam_state(weight) for group in adapted for weight in group}

    def state_dict(self) -> dict[str, Any]:
        """Laid out as torch's optimisers do it."""
        outer = {"state": dict(enumerate(self._moments.values()))}
        return {"outer": outer, "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reset()
        moments = list(self._moments.values())
        for index, saved in state["outer"]["state"].items():
            for name, value in saved.items():
                moments[index][name].copy_(value)
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)

    def reset(self) -> None:
        moments = (value for state in self._moments.values() for value in state.values())
        for value in (*moments, *self._momenta):
            value.zero_()

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        self._clip()
        for (ratio, decay), weights in self._outer.items():
            if self._moments:
                self._adam(weights, rate * ratio, decay)
            else:
                _descend(weights, _gradients(weights), rate, ratio, decay)
        decay = self._config.weight_decay
        for ((ratio, _), weights), momentum in zip(self._inner.items(), self._momenta, strict=True):
            updates = _muon_direction(torch.stack(_gradients(weights)), momentum, self._dtype)
            _descend(weights, updates.unbind(), rate, ratio, decay)

    def _clip(self) -> None:
        if self._config.clip_by == "norm":
            torch.nn.utils.clip_grad_norm_(self._weights, self._config.clip)
        else:
            torch.nn.utils.clip_grad_value_(self._weights, self._config.clip)

    def _adam(self, weights: list[Tensor], rate: Tensor, decay: float) -> None:
        # The function, because torch's class replaces its tensors when it loads a state, and
        # imports the compiler, which takes over a second.
        states = [self._moments[weight] for weight in weights]
        adamw(
            weights,
            _gradients(weights),
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            capturable=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.98 if self._config.optimizer == "muon" else 0.999,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )


def _descend(
    weights: list[Tensor], steps: Sequence[Tensor], rate: Tensor, ratio: float, decay: float
) -> None:
    """Decays the weights, and moves them against `steps`, which are overwritten."""
    scale, kept = rate * ratio, 1 - rate * (ratio * decay)
    for weight, step in zip(weights, steps, strict=True):
        weight.mul_(kept).sub_(step.mul_(scale))


class WeightAverage:
    """A moving average of the model's weights, which smooths out the noise of the latest steps."""

    def __init__(self, model: nn.Module, enabled: bool) -> None:
        # Frozen weights are shared with the model. With averaging off, all weights are.
        shared = {id(w): w for w in model.parameters() if not (enabled and w.requires_grad)}
        self.model = copy.deepcopy(model, shared).eval().to(next(model.parameters()).device)
        pairs = zip(self.model.parameters(), model.parameters(), strict=True)
        self._pairs = [(average, weight) for average, weight in pairs if average is not weight]

    @staticmethod
    def share(steps_before: int) -> float:
        return _AVERAGE_POWER / (steps_before + _AVERAGE_POWER)

    @torch.no_grad()
    def update(self, share: Tensor) -> None:
        for average, weight in self._pairs:
            average.lerp_(weight, share)
