"""The training loop."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from training.data.pairs import Indexes
from training.loop.objective import Objective
from training.loop.process_group import ProcessGroup
from training.loop.progress import Progress, Validation
from training.loop.step import Stepper
from training.recipes.config import TrainConfig

_REPORT_SECONDS = 1.0
_LOSS_STEPS = 20  # reading the loss waits for the GPU, so it is not read at every step
_SAVE_SECONDS = 300.0
_VALIDATION_SHARE = 0.1  # of a run that has a time limit, at most
_MOST_ROLLBACKS, _ROLLBACK_FACTOR = 4, 0.3
log = logging.getLogger(__name__)


class Trainer:
    """Fits a model, and keeps the weights that validated best."""

    def __init__(self, objective: Objective[Any], config: TrainConfig, group: ProcessGroup) -> None:
        self._objective, self._config, self._group = objective, config, group
        self._model = model = objective.model.train()
        self._stepper = Stepper(objective, config, group)
        self._optimizer, self._average = self._stepper.optimizer, self._stepper.average
        self._losses: list[Tensor] = []
        self.best_weights = copy.deepcopy(model.state_dict())
        self.progress = Progress()

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self._model.state_dict(),
            "average": self._average.model.state_dict(),
            "best": self.best_weights,
            "optimizer": self._optimizer.state_dict(),
            "losses": self._losses,
            "progress": self.progress.model_dump_json(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._model.load_state_dict(state["model"])
        self._average.model.load_state_dict(state["average"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._losses = [loss.to(self._group.device) for loss in state["losses"]]
        self.best_weights = state["best"]
        self.progress = Progress.model_validate_json(state["progress"])

    def _batches(self) -> Iterator[Indexes]:
        progress = self.progress
        while True:
            rng = np.random.default_rng([self._config.seed, progress.epoch])
            batches = self._objective.epoch(rng, self._config.batch, self._stepper.fixed_shapes)
            for batch in batches[progress.batches_of_epoch :]:
                progress.batches_of_epoch += 1
                yield batch
            progress.epoch, progress.batches_of_epoch = progress.epoch + 1, 0

    def _step(self, batch: Indexes) -> None:
        progress = self.progress
        rate = progress.rate.at(self._config, progress.share, progress.pairs / len(self._objective))
        self._losses.append(self._stepper.take(batch, progress.steps, rate))
        progress.steps += 1
        progress.pairs += len(batch)

    def _read_losses(self) -> None:
        progress, losses = self.progress, self._group.mean(torch.stack(self._losses)).tolist()
        self._losses.clear()
        progress.loss = sum(losses) / len(losses)
        # Diverged: over 1.5 times the loss of guessing at random, or NaN.
        if not progress.loss < 1.5 * self._objective.chance_loss:
            self._roll_back()
            return
        progress.loss_sum += sum(losses)
        for loss in losses:
            progress.rate.observe(self._config, loss)

    def _roll_back(self) -> None:
        """The loss has diverged: restore the best weights, and lower the rate."""
        progress = self.progress
        progress.setbacks += 1
        progress.finished |= progress.setbacks > _MOST_ROLLBACKS
        progress.rate.factor *= _ROLLBACK_FACTOR
        self._model.load_state_dict(self.best_weights)
        self._average.model.load_state_dict(self.best_weights)
        self._optimizer.reset()
        if self._group.leads:
            rate = self._config.rate * progress.rate.factor
            log.warning(
                "The loss diverged; going back to the best weights, at a rate of %.2g", rate
            )

    def _validate(self) -> None:
        progress, started = self.progress, time.monotonic()
        scores, samples = self._objective.validate(self._average.model)
        scores["perplexity"], seconds = self._group.largest(
            [scores["perplexity"], time.monotonic() - started]
        )
        since = progress.steps - (progress.validations[-1].step if progress.validations else 0)
        loss = progress.loss_sum / since
        latest = Validation(step=progress.steps, loss=loss, scores=scores, samples=samples)
        progress.validations.append(latest)
        progress.validation_seconds.append(seconds)
        progress.loss_sum = 0.0
        progress.next_validation = math.floor(progress.share * self._config.validations) + 1
        if progress.best is latest:
            self.best_weights = copy.deepcopy(self._average.model.state_dict())
        elif patience := self._config.patience:
            progress.finished |= progress.best not in progress.validations[-patience:]

    def _after_step(self, steps: int, budget: float) -> None:
        progress = self.progress
        allowed = max(budget - max(progress.validation_seconds, default=0), 1e-9)
        share = max(progress.steps / steps, progress.seconds / allowed)
        progress.share = min(1.0, share, progress.steps / self._objective.min_steps)
        progress.finished = progress.share == 1
        affordable = sum(progress.validation_seconds) <= _VALIDATION_SHARE * budget * progress.share
        marks = self._config.validations
        due = affordable and progress.next_validation <= progress.share * marks < marks - 0.5
        if due or progress.finished or progress.steps % _LOSS_STEPS == 0:
            self._read_losses()
        if due or progress.finished:
            self._validate()

    def run(
        self,
        budget: float,
        report: Callable[[Progress], None],
        save: Callable[[], None] = lambda: None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        """Train to the recipe's end, or squeeze the whole schedule into `budget` seconds in all."""
        config, progress = self._config, self.progress
        steps = config.steps or math.ceil(
            config.epochs * math.ceil(len(self._objective) / config.batch)
        )
        origin, batches = time.monotonic() - progress.seconds, self._batches()
        reported = saved = progress.seconds
        stop = 0.0
        while not (progress.finished or stop):
            self._step(next(batches))
            progress.seconds, stop = self._group.largest([time.monotonic() - origin, interrupted()])
            self._after_step(steps, budget)
            if progress.finished or progress.seconds - reported >= _REPORT_SECONDS:
                reported = progress.seconds
                report(progress)
            overdue = progress.seconds - saved >= _SAVE_SECONDS
            if stop or progress.finished or overdue or progress.steps % config.save_steps == 0:
                saved = progress.seconds
                save()
