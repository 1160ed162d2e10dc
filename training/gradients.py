"""One batch's gradients, shared out over the team, and in as many pieces as memory demands."""

import logging
import random
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from engine.device import is_out_of_memory, training_dtype
from engine.model.seq2seq import Seq2Seq
from training.pairs import Indexes, Pairs
from training.recipes.config import TrainConfig
from training.team import Team

log = logging.getLogger(__name__)


class Gradients:
    def __init__(self, model: Seq2Seq, pairs: Pairs, config: TrainConfig, team: Team) -> None:
        self._model, self._config, self._team = model, config, team
        self.dtype = training_dtype(model.device)
        self._module: torch.nn.Module = model
        self._rows = config.batch
        # A fixed divisor gives every token the same weight, whichever length bucket it is in.
        self._batch_tokens = float((pairs.end - pairs.reply).mean()) * min(config.batch, len(pairs))
        if team.size > 1:
            # A team cannot retry a step half-way, so the longest pairs are tried out beforehand.
            lengths = (pairs.reply - pairs.context, pairs.end - pairs.reply)
            self.compute(pairs, np.resize([part.argmax() for part in lengths], config.batch), 0)
            self._module = team.wrap(model)

    def compute(self, pairs: Pairs, batch: Indexes, step: int) -> Tensor:
        """Fill in the gradients. Returns the loss per token, once averaged over the team."""
        team = self._team
        # Seeded by the step, so that a resumed run draws what the whole one would have.
        seed = (self._config.seed << 32) + step
        forced = random.Random(seed).random() < self._config.teacher_forcing
        mine = batch[team.rank :: team.size]
        rows, weight = (mine, team.size) if len(mine) else (batch[:1], 0)
        while True:
            torch.manual_seed(random.Random(f"{seed} {team.rank}").getrandbits(32))
            self._model.zero_grad()
            try:
                total = self._accumulate(pairs, rows, forced, weight)
                return total / int((pairs.end[batch] - pairs.reply[batch]).sum())
            except RuntimeError as error:
                if (
                    not is_out_of_memory(error)
                    or self._rows == 1
                    or self._module is not self._model
                ):
                    raise
            self._rows = max(1, min(self._rows, len(rows)) // 2)
            log.warning("Out of memory; a batch is now taken %d pairs at a time", self._rows)

    def _accumulate(self, pairs: Pairs, rows: Indexes, forced: bool, weight: int) -> Tensor:
        device, sums = self._model.device, []
        for start in range(0, len(rows), self._rows):
            tensors = pairs.tensors(rows[start : start + self._rows])
            source, target = (part.to(device, non_blocking=True) for part in tensors)
            more = start + self._rows < len(rows)
            with getattr(self._module, "no_sync", nullcontext)() if more else nullcontext():
                with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
                    loss = self._module(source, target, forced).sum() * weight
                (loss / self._batch_tokens).backward()
            sums.append(loss.detach())
        return torch.stack(sums).sum()
