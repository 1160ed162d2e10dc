"""The training loop."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from engine.device import training_dtype
from engine.errors import BackchatError
from engine.model.seq2seq import Seq2Seq
from training.likelihood import HeldOut
from training.optimizer import Optimizer, WeightAverage, schedule
from training.pairs import Pairs
from training.recipes import TrainConfig

_REPORT_SECONDS = 1.0  # reading the loss waits for the GPU, so it is not read at every step
_VALIDATION_SHARE = 0.1  # of the time so far, at most


@dataclass
class Progress:
    share: float = 0.0
    steps: int = 0
    pairs: int = 0
    seconds: float = 0.0
    loss: float = math.nan
    latest: dict[str, float] = field(default_factory=dict)
    best: dict[str, float] = field(default_factory=dict)


def _batches(pairs: Pairs, config: TrainConfig) -> Iterator[tuple[Tensor, Tensor]]:
    rng = np.random.default_rng(config.seed)
    while True:
        epoch = pairs.with_less_context(rng, config.short_context, config.blank_context)
        yield from map(epoch.tensors, epoch.shuffled_batches(rng, config.batch))


class Trainer:
    """Fits a model, and leaves in it the averaged weights that validated best."""

    def __init__(self, model: Seq2Seq, pairs: Pairs, valid: HeldOut, config: TrainConfig) -> None:
        self._model, self._pairs, self._valid, self._config = model, pairs, valid, config
        self._dtype = training_dtype(model.device)
        self._optimizer = Optimizer(model, config.weight_decay, self._dtype)
        self._average = WeightAverage(model)
        self._best: dict[str, Tensor] = {}
        self._progress = Progress()
        # A fixed divisor gives every token the same weight, whichever length bucket it is in.
        self._batch_tokens = float((pairs.end - pairs.reply).mean()) * min(config.batch, len(pairs))

    def _step(self, source: Tensor, target: Tensor) -> Tensor:
        model, device = self._model, self._model.device
        with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
            losses = model(
                source.to(device, non_blocking=True), target.to(device, non_blocking=True)
            )
        loss: Tensor = losses.sum() / self._batch_tokens
        model.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), self._config.clip)
        self._optimizer.step(self._config.rate * schedule(self._progress.share))
        self._average.update()
        return loss.detach() * self._batch_tokens / target.count_nonzero().item()

    def _validate(self) -> float:
        """Keep the averaged weights if they are the best so far; returns the seconds taken."""
        started, progress = time.monotonic(), self._progress
        progress.latest = self._valid.score(self._average.model)
        if progress.latest["bits_per_byte"] < progress.best.get("bits_per_byte", math.inf):
            progress.best = progress.latest
            self._best = copy.deepcopy(self._average.model.state_dict())
        return time.monotonic() - started

    def run(self, deadline: float, report: Callable[[Progress], None]) -> Progress:
        """Train for the recipe's epochs, or squeeze the whole schedule in before `deadline`."""
        config, progress = self._config, self._progress
        steps = math.ceil(config.epochs * math.ceil(len(self._pairs) / config.batch))
        started = reported = time.monotonic()
        validations, validating, last_validation = 1, 0.0, 0.0
        losses = []
        self._model.train()
        for source, target in _batches(self._pairs, config):
            losses.append(self._step(source, target))
            now = time.monotonic()
            progress.steps += 1
            progress.pairs += len(source)
            progress.seconds = now - started
            allowed = max(deadline - started - last_validation, 1e-9)
            progress.share = min(1.0, max(progress.steps / steps, progress.seconds / allowed))
            done = progress.share == 1
            due = progress.share >= validations / config.validations
            if done or (due and validating <= _VALIDATION_SHARE * progress.seconds):
                last_validation = self._validate()
                validating += last_validation
                validations = math.floor(progress.share * config.validations) + 1
            if done or now - reported >= _REPORT_SECONDS:
                progress.loss, reported = torch.stack(losses).mean().item(), now
                losses.clear()
                report(progress)
                if done or not math.isfinite(progress.loss):
                    break
        if not self._best:
            raise BackchatError("Training diverged before it learned anything; lower train.rate")
        self._model.load_state_dict(self._best)
        self._model.eval()
        return progress
