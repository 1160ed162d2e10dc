"""Fits the ranker to the model-labelled shortlists."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from engine.checkpoints.bank import Floats
from engine.replies.choosing import SPECIFIC_WEIGHT, Chooser, grade_logits
from training.starter.talk import Shortlist

_CHUNK = 64
_HIDDEN, _STEPS, _BATCH, _RATE, _DECAY = 64, 1500, 256, 0.01, 1.0
_ORDER_WEIGHT = 0.5


class GradedFeatures(NamedTuple):
    features: Tensor  # [shortlists, candidates, F]
    grades: Tensor  # [shortlists, candidates]; -1 at padding


def graded_features(chooser: Chooser, shortlists: Sequence[Shortlist]) -> GradedFeatures:
    rows = []
    for start in range(0, len(shortlists), _CHUNK):
        part = shortlists[start : start + _CHUNK]
        searches = chooser.search([each.turns for each in part])
        replies = [list(each.grades) for each in part]
        found = chooser.score(searches, list(map(chooser.describe, searches, replies)))
        rows += [
            torch.tensor([each.features for each in row], dtype=torch.float32) for row in found
        ]
    grades = [torch.tensor(list(each.grades.values())) for each in shortlists]
    padded = torch.nn.utils.rnn.pad_sequence
    return GradedFeatures(padded(rows, True), padded(grades, True, -1))


def _loss(logits: Tensor, grades: Tensor) -> Tensor:
    """Calibrated chances, so that they can be held to a threshold; and the order in each list."""
    real, sensible = grades >= 0, grades > 0
    binary = functional.binary_cross_entropy_with_logits
    loss = binary(logits[..., 0][real], sensible[real].float())
    loss = loss + 0.5 * binary(logits[..., 1][sensible], (grades[sensible] == 2).float())
    chances = logits.sigmoid().cumprod(-1)
    worth = chances[..., 0] + SPECIFIC_WEIGHT * chances[..., 1]
    picked = (10 * worth).masked_fill(~real, -1e4).softmax(1)
    earned = sensible + SPECIFIC_WEIGHT * (grades == 2)
    return loss - _ORDER_WEIGHT * (picked * earned).sum(1).mean()


def fit_ranker(data: GradedFeatures) -> dict[str, Floats]:
    torch.manual_seed(0)
    real, size = data.features[data.grades >= 0], data.features.shape[2]
    fixed = {"mean": real.mean(0), "deviation": real.std(0).clamp(min=0.01)}
    learned = {
        "hidden": torch.randn(size, _HIDDEN) * size**-0.5,
        "hidden_bias": torch.zeros(_HIDDEN),
        "output": torch.zeros(_HIDDEN, 2),
        "direct": torch.zeros(size, 2),
        "bias": torch.zeros(2),
    }
    optimizer = torch.optim.AdamW(
        [x.requires_grad_() for x in learned.values()], weight_decay=_DECAY
    )
    for step in range(_STEPS):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        rows = torch.randint(len(data.grades), (_BATCH,))
        loss = _loss(grade_logits(fixed | learned, data.features[rows]), data.grades[rows])
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return {name: x.detach().numpy() for name, x in (fixed | learned).items()}
