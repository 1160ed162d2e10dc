"""One training step. On a GPU, all its arithmetic is one graph for each shape of batch."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.backends.graphs import Graphs
from training.data.pairs import Indexes
from training.loop.gradients import Gradients
from training.loop.objective import Objective
from training.loop.optimizer import Optimizer, WeightAverage
from training.loop.process_group import ProcessGroup
from training.recipes.config import TrainConfig


class Stepper:
    def __init__(self, objective: Objective[Any], config: TrainConfig, team: ProcessGroup) -> None:
        self._objective, self._config, self._team = objective, config, team
        self._model = model = objective.model
        self._graphs = Graphs(team.device if team.size == 1 and objective.fits_graphs else None)
        self.fixed_shapes = self._graphs.fixed_shapes
        self._gradients = Gradients(objective, config.batch, team)
        self.optimizer = Optimizer(model, config, self._gradients.dtype)
        self.average = WeightAverage(model, config.average)
        self._rows = min(config.batch, len(objective))
        # A fixed divisor gives every token the same weight, whichever length bucket it is in.
        terms_each = objective.terms(np.arange(len(objective))) / len(objective)
        self._scale = team.size / (terms_each * self._rows)
        if team.size > 1:
            # The longest pairs are tried out while a step can still be retried.
            longest = np.resize(objective.largest(), -(-config.batch // team.size))
            self._gradients.compute(self._on_device(objective.inputs(longest, 0, None)), 0)
            self._gradients.share()

    def _on_device(self, inputs: Sequence[Any]) -> list[Any]:
        device = self._team.device
        return [x.to(device, non_blocking=True) if isinstance(x, Tensor) else x for x in inputs]

    def take(self, batch: Indexes, step: int, rate: float) -> Tensor:
        """Returns the loss per term, once averaged over the team. Nothing waits for the GPU."""
        team, device = self._team, self._team.device
        # Seeded by the step, so that a resumed run draws what the whole one would have.
        seed = (self._config.seed << 32) + step
        _generator(device).manual_seed(random.Random(f"{seed} {team.rank}").getrandbits(32))
        mine = batch[team.rank :: team.size]
        # A process that gets no pair must still take part, so it learns one at no weight.
        rows, weight = (mine, 1) if len(mine) else (batch[:1], 0)
        inputs = [
            torch.tensor([rate, self.average.share(step)]),
            *self._objective.inputs(rows, seed, self._rows if self.fixed_shapes else None),
        ]
        if device.type == "cuda":
            # A copy from memory that is not pinned may wait for the steps before it.
            inputs = [x.pin_memory() if isinstance(x, Tensor) else x for x in inputs]
        total = self._graphs.run(self._learn, weight * self._scale, *inputs)
        # This also takes the loss out of the memory that the next step overwrites.
        return total * (weight * team.size / max(1, self._objective.terms(batch)))

    def _learn(self, scale: float, *inputs: Any) -> Tensor:
        numbers, *rest = self._on_device(inputs)
        rate, share = numbers.unbind()
        total = self._gradients.compute(rest, scale)
        self.optimizer.step(rate)
        self.average.update(share)
        self._model.zero_grad()  # so that the graphs can share the gradients' memory
        return total


def _generator(device: torch.device) -> torch.Generator:
    """The one that dropout and graphs draw from. `torch.manual_seed` would visit every backend."""
    cuda = device.type == "cuda"
    return torch.cuda.default_generators[device.index] if cuda else torch.default_generator
