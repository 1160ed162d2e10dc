"""Trains a writer, and measures it on held-out text."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from training.loop.objective import summed_loss
from training.loop.progress import schedule
from training.writer.model import CONTEXT, Writer

_BATCH, _RATE, _PASSES = 32, 4e-3, 10
_MIN_STEPS = 60  # taken even when the time is up, so that there is something to publish
_VALIDATIONS, _VALIDATION_WORDS = 5, 2_000
_SCORING_BATCH = 256


@dataclass(frozen=True)
class Step:
    share: float
    loss: float
    accuracy: float | None
    """On the validation part, when this step measured it."""


def _windows(ids: Tensor) -> Tensor:
    """Every word, after the words before it: [N, CONTEXT + 1]."""
    return ids.unfold(0, CONTEXT + 1, 1)


@torch.no_grad()
def accuracy(writer: Writer, ids: Tensor, stride: int = 1) -> float:
    """The share of words guessed from those before them. An unknown word is always a miss."""
    writer.eval()
    hits = [
        writer.next_scores(batch[:, :-1]).argmax(1) == batch[:, -1]
        for batch in torch.split(_windows(ids)[::stride], _SCORING_BATCH)
    ]
    return float(torch.cat(hits).float().mean())


def share_of(word: int, ids: Tensor) -> float:
    """The accuracy of always guessing one word, at the places that `accuracy` scores."""
    return float((_windows(ids)[:, -1] == word).float().mean())


def _loss(writer: Writer, batch: Tensor) -> Tensor:
    # Every place in a window is a target: far more signal, and short prompts are learned too.
    expected, targets = writer(batch[:, :-1]), batch[:, 1:]
    total = summed_loss(expected, writer.vectors, None, targets, writer.unknown, skip=False)
    return total / (targets != writer.unknown).sum().clamp(min=1)


def fit(
    writer: Writer, train: Tensor, valid: Tensor, deadline: float, report: Callable[[Step], None]
) -> None:
    """Train until the passes or the time run out, and keep the weights that validated best."""
    windows, stride = _windows(train), math.ceil(len(valid) / _VALIDATION_WORDS)
    planned = _PASSES * len(train) / (_BATCH * CONTEXT)
    optimizer = torch.optim.AdamW(writer.parameters(), betas=(0.9, 0.98), fused=True)
    best, best_weights = -1.0, writer.state_dict()
    started, share, steps, validations = time.monotonic(), 0.0, 0, 0
    while share < 1:
        writer.train()
        optimizer.param_groups[0]["lr"] = _RATE * schedule(share)
        loss = _loss(writer, windows[torch.randint(len(windows), (_BATCH,), device=train.device)])
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(writer.parameters(), 1.0)
        optimizer.step()

        steps += 1
        spent = (time.monotonic() - started) / max(deadline - started, 1e-9)
        share = min(max(steps / planned, spent), steps / _MIN_STEPS, 1.0)
        measured = None
        if (due := int(share * _VALIDATIONS)) > validations:
            validations, measured = due, accuracy(writer, valid, stride)
            if measured >= best:
                best, best_weights = measured, copy.deepcopy(writer.state_dict())
        report(Step(share, loss.item(), measured))
    writer.load_state_dict(best_weights)
