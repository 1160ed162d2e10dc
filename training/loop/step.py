"""One training step. On a GPU, all its arithmetic is one graph for each shape of batch."""

import logging
import random
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from engine.backends.device import training_dtype, with_halving
from engine.backends.graphs import Graphs
from training.data.pairs import Indexes
from training.loop.objective import Objective
from training.loop.optimizer import Optimizer, WeightAverage
from training.loop.process_group import ProcessGroup
from training.recipes.config import TrainConfig

log = logging.getLogger(__name__)


class _Loss(nn.Module):
    """An objective's loss as a module, because that is what DistributedDataParallel wraps."""

    def __init__(self, objective: Objective[Any]) -> None:
        super().__init__()
        self.model, self._objective = objective.model, objective

    def forward(self, *inputs: Any) -> Tensor:
        return self._objective.loss(*inputs)


class Gradients:
    """One batch's gradients, in as many pieces as memory demands."""

    def __init__(self, objective: Objective[Any], rows: int, group: ProcessGroup) -> None:
        self._model, self._rows, self._group = objective.model, rows, group
        self.dtype = training_dtype(group.device)
        self._loss: nn.Module = _Loss(objective)
        self._may_retry = True

    def distribute(self) -> None:
        """From now on, average them over all processes. A step can then not be retried."""
        self._loss, self._may_retry = self._group.wrap(self._loss), False

    def compute(self, inputs: Sequence[Any], scale: float) -> Tensor:
        """Fill in the gradients of the summed loss times `scale`, and return that sum."""
        # Memory that runs out during a capture is not the batch's fault: it has just fitted.
        if not self._may_retry or (inputs[0].is_cuda and torch.cuda.is_current_stream_capturing()):
            return self._accumulate(inputs, scale, self._rows)
        tried = min(self._rows, len(inputs[0]))
        total, fitted = with_halving(partial(self._accumulate, inputs, scale), tried)
        if fitted < tried:
            self._rows = fitted
            log.warning("Out of memory; a batch is now taken %d pairs at a time", fitted)
        return total

    def _accumulate(self, inputs: Sequence[Any], scale: float, rows: int) -> Tensor:
        self._model.zero_grad()
        sums, reduced = [], self.dtype != torch.float32
        for start in range(0, len(inputs[0]), rows):
            piece = slice(start, start + rows)
            more = piece.stop < len(inputs[0])
            with getattr(self._loss, "no_sync", nullcontext)() if more else nullcontext():
                # Autocast keeps its copies of the weights only until this block ends, so a graph
                # that holds the block also makes them anew.
                with torch.autocast(self._group.device.type, self.dtype, enabled=reduced):
                    loss = self._loss(*(x[piece] if isinstance(x, Tensor) else x for x in inputs))
                (loss * scale).backward()
            sums.append(loss.detach())
        return torch.stack(sums).sum()


class Stepper:
    def __init__(self, objective: Objective[Any], config: TrainConfig, group: ProcessGroup) -> None:
        self._objective, self._config, self._group = objective, config, group
        self._model = model = objective.model
        self._graphs = Graphs(group.device if group.size == 1 and objective.fits_graphs else None)
        self.fixed_shapes = self._graphs.fixed_shapes
        self._gradients = Gradients(objective, config.batch, group)
        self.optimizer = Optimizer(model, config, self._gradients.dtype)
        self.average = WeightAverage(model, config.average)
        self._rows = min(config.batch, len(objective))
        # A fixed divisor gives every token the same weight, whichever length bucket it is in.
        terms_each = objective.terms(np.arange(len(objective))) / len(objective)
        self._scale = group.size / (terms_each * self._rows)
        if group.size > 1:
            # Find how many of the longest pairs fit, while a step can still be retried.
            longest = np.resize(objective.largest(), -(-config.batch // group.size))
            self._gradients.compute(self._on_device(objective.inputs(longest, 0, None)), 0)
            self._gradients.distribute()

    def _on_device(self, inputs: Sequence[Any]) -> list[Any]:
        device = self._group.device
        return [x.to(device, non_blocking=True) if isinstance(x, Tensor) else x for x in inputs]

    def take(self, batch: Indexes, step: int, rate: float) -> Tensor:
        """Returns this process's loss, scaled so that the mean over all is the loss per term."""
        group, device = self._group, self._group.device
        # Only the one that dropout draws from: `torch.manual_seed` would visit every device.
        cuda = device.type == "cuda"
        generator = torch.cuda.default_generators[device.index] if cuda else torch.default_generator
        # Seeded by the step, so that a resumed run draws what the whole one would have.
        seed = (self._config.seed << 32) + step
        generator.manual_seed(random.Random(f"{seed} {group.rank}").getrandbits(32))
        mine = batch[group.rank :: group.size]
        # A process that gets no pair must still take part, so it trains on one with weight 0.
        rows, weight = (mine, 1) if len(mine) else (batch[:1], 0)
        inputs = [
            torch.tensor([rate, self.average.share(step)]),
            *self._objective.inputs(rows, seed, self._rows if self.fixed_shapes else None),
        ]
        if cuda:
            # A copy from memory that is not pinned may wait for the steps before it.
            inputs = [x.pin_memory() if isinstance(x, Tensor) else x for x in inputs]
        total = self._graphs.run(self._learn, weight * self._scale, *inputs)
        # The product is a new tensor; the next replay of a graph overwrites `total`.
        return total * (weight * group.size / max(1, self._objective.terms(batch)))

    def _learn(self, scale: float, *inputs: Any) -> Tensor:
        numbers, *rest = self._on_device(inputs)
        rate, share = numbers.unbind()
        total = self._gradients.compute(rest, scale)
        self.optimizer.step(rate)
        self.average.update(share)
        self._model.zero_grad()  # so that the graphs can share the gradients' memory
        return total
