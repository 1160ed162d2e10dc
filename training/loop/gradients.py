"""One batch's gradients, in as many pieces as memory demands."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from engine.backends.device import is_out_of_memory, training_dtype
from training.loop.fast.swap import use_fast_parts
from training.loop.objective import Objective
from training.loop.process_group import ProcessGroup

log = logging.getLogger(__name__)


class _Loss(nn.Module):
    """An objective's loss as a module, because that is what DistributedDataParallel wraps."""

    def __init__(self, objective: Objective[Any]) -> None:
        super().__init__()
        self.model, self._objective = objective.model, objective

    def forward(self, *inputs: Any) -> Tensor:
        return self._objective.loss(*inputs)


class Gradients:
    def __init__(self, objective: Objective[Any], rows: int, team: ProcessGroup) -> None:
        self._model, self._rows, self._team = objective.model, rows, team
        self.dtype = training_dtype(team.device)
        use_fast_parts(objective.model)
        self._loss: nn.Module = _Loss(objective)
        self._may_retry = True

    def share(self) -> None:
        """From now on, average them over the team, which cannot retry a step half-way."""
        self._loss, self._may_retry = self._team.wrap(self._loss), False

    def compute(self, inputs: Sequence[Any], scale: float) -> Tensor:
        """Fill in the gradients of the summed loss times `scale`, and return that sum."""
        while True:
            self._model.zero_grad()
            try:
                return self._accumulate(inputs, scale)
            except RuntimeError as error:
                # What did not fit in a graph has just fitted outside one.
                capturing = inputs[0].is_cuda and torch.cuda.is_current_stream_capturing()
                stuck = self._rows == 1 or capturing or not self._may_retry
                if stuck or not is_out_of_memory(error):
                    raise
            self._rows = max(1, min(self._rows, len(inputs[0])) // 2)
            log.warning("Out of memory; a batch is now taken %d pairs at a time", self._rows)

    def _accumulate(self, inputs: Sequence[Any], scale: float) -> Tensor:
        sums, reduced = [], self.dtype != torch.float32
        for start in range(0, len(inputs[0]), self._rows):
            piece = slice(start, start + self._rows)
            more = piece.stop < len(inputs[0])
            with getattr(self._loss, "no_sync", nullcontext)() if more else nullcontext():
                # Autocast keeps its copies of the weights only until this block ends, so a graph
                # that holds the block also makes them anew.
                with torch.autocast(self._team.device.type, self.dtype, enabled=reduced):
                    loss = self._loss(*(x[piece] if isinstance(x, Tensor) else x for x in inputs))
                (loss * scale).backward()
            sums.append(loss.detach())
        return torch.stack(sums).sum()
