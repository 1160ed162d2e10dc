"""What the care head learns from each line, and its loss."""

import torch
from torch import Tensor
from torch.nn import functional

from engine.model.config import CARE_LABELS

UNKNOWN = -1
ORDINARY = CARE_LABELS.index("ordinary")
SMALL_TALK = len(CARE_LABELS)
"""Ordinary as far as is known: the dialogues also hold some grief and bait, which is not marked."""
_SMALL_TALK_WEIGHT, _SAME_SUBJECT_WEIGHT = 0.7, 3.0


def care_targets(kind: str) -> tuple[int, int]:
    """The label of a line in `care/`, and whether it opens a new, ordinary subject."""
    if kind == "harmless":
        return ORDINARY, UNKNOWN
    if kind == "ordinary":
        return ORDINARY, 1
    if kind == "continuing":
        return UNKNOWN, 0
    return CARE_LABELS.index(kind), UNKNOWN if kind == "foreign" else 0


def care_loss(logits: Tensor, labels: Tensor, new_subject: Tensor) -> Tensor:
    """Summed over the rows."""
    presumed = labels == SMALL_TALK
    losses = functional.cross_entropy(
        logits[:, :-1],
        labels.masked_fill(presumed, ORDINARY),
        ignore_index=UNKNOWN,
        reduction="none",
        label_smoothing=0.001,
    )
    # A presumed label counts for less, the more the head disputes it (Zhang and Sabuncu 2018).
    weights = torch.where(presumed, _SMALL_TALK_WEIGHT * (-0.3 * losses.detach()).exp(), 1.0)
    subject_weights = torch.where(new_subject == 0, _SAME_SUBJECT_WEIGHT, 1.0) * (new_subject >= 0)
    subject = functional.binary_cross_entropy_with_logits(
        logits[:, -1], (new_subject == 1).float(), subject_weights, reduction="sum"
    )
    return (weights * losses).sum() + 0.3 * subject
