"""One training step. On a GPU, all its arithmetic is one graph for each shape of batch."""

import random

import numpy as np
import torch
from torch import Tensor

from engine.backends.graphs import Graphs
from engine.model.seq2seq import Seq2Seq
from training.data.pairs import Indexes, Pairs
from training.loop.gradients import Gradients
from training.loop.optimizer import Optimizer, WeightAverage
from training.loop.process_group import ProcessGroup
from training.recipes.config import TrainConfig


class Stepper:
    def __init__(
        self, model: Seq2Seq, pairs: Pairs, config: TrainConfig, team: ProcessGroup
    ) -> None:
        self._model, self._config, self._team = model, config, team
        self._graphs = Graphs(model.device if team.size == 1 else None)
        self.fixed_shapes = self._graphs.fixed_shapes
        self._gradients = Gradients(model, config.batch, team, self.fixed_shapes)
        self.optimizer = Optimizer(model, config, self._gradients.dtype)
        self.average = WeightAverage(model, config.average)
        self._rows = min(config.batch, len(pairs))
        # A fixed divisor gives every token the same weight, whichever length bucket it is in.
        self._scale = team.size / (float((pairs.end - pairs.reply).mean()) * self._rows)
        if team.size > 1:
            # The longest pairs are tried out while a step can still be retried.
            lengths = (pairs.reply - pairs.context, pairs.end - pairs.reply)
            longest = np.resize([part.argmax() for part in lengths], -(-config.batch // team.size))
            source, target = (part.to(model.device) for part in pairs.tensors(longest))
            self._gradients.compute(source, target, True, 0)
            self._gradients.share()

    def take(self, pairs: Pairs, batch: Indexes, step: int, rate: float) -> Tensor:
        """Returns the loss per token, once averaged over the team. Nothing waits for the GPU."""
        team, device = self._team, self._model.device
        # Seeded by the step, so that a resumed run draws what the whole one would have.
        seed = (self._config.seed << 32) + step
        forced = random.Random(seed).random() < self._config.teacher_forcing
        _generator(device).manual_seed(random.Random(f"{seed} {team.rank}").getrandbits(32))
        mine = batch[team.rank :: team.size]
        # A process that gets no pair must still take part, so it learns one at no weight.
        rows, weight = (mine, 1) if len(mine) else (batch[:1], 0)
        source, target = pairs.tensors(rows, self._rows if self.fixed_shapes else None)
        numbers = torch.tensor([rate, self.average.share(step)])
        if device.type == "cuda":
            # A copy from memory that is not pinned may wait for the steps before it.
            source, target, numbers = (x.pin_memory() for x in (source, target, numbers))
        total = self._graphs.run(self._learn, source, target, numbers, forced, weight * self._scale)
        # This also takes the loss out of the memory that the next step overwrites.
        return total * (weight * team.size / int((pairs.end[batch] - pairs.reply[batch]).sum()))

    def _learn(
        self, source: Tensor, target: Tensor, numbers: Tensor, forced: bool, scale: float
    ) -> Tensor:
        source, target, numbers = (
            x.to(self._model.device, non_blocking=True) for x in (source, target, numbers)
        )
        rate, share = numbers.unbind()
        total = self._gradients.compute(source, target, forced, scale)
        self.optimizer.step(rate)
        self.average.update(share)
        self._model.zero_grad()  # so that the graphs can share the gradients' memory
        return total


def _generator(device: torch.device) -> torch.Generator:
    """The one that dropout and graphs draw from. `torch.manual_seed` would visit every backend."""
    cuda = device.type == "cuda"
    return torch.cuda.default_generators[device.index] if cuda else torch.default_generator
