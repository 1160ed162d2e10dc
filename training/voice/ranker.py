"""A voice's ranker: weights that all voices share, over a fit that is tuned on each."""

import numpy as np
import torch
from torch.nn import functional

from engine.checkpoints.voice import Floats

# A logistic regression on model-labelled candidates from six speakers: two of Cornell's characters,
# one of 红楼梦, and chats from DailyDialog, LCCC and BYU's corpus.
WEIGHTS: dict[str, float] = {
    "bias": -2.54,
    "fit": 0.09,
    "fit_alone": 1.75,
    "near_alone": 0.59,
    "close": 2.44,
    "neutral": 0.97,
    "sentence": 0.46,
    "all_purpose": 1.89,
    "rarest_new": -0.54,
    "new": -0.3,
    "someone_new": -2.14,
    "asks": 0.23,
    "answers_yes_no": 0.61,
    "answers_open": -1.81,
    "answers_remark": -1.13,
    "request": 0.52,
    "open": 0.16,
    "yes_no": 0.3,
    "relevance": 0.17,
    "first_relevance": 0.11,
    "surprise_at_no_news": -1.5,  # set by hand: "Really?" is no answer to "You're late."
}
_SCALE, _RATE, _BATCH = 10.0, 2e-3, 256
_STEPS, _CHECK_STEPS, _HELD_SHARE = 300, 10, 0.15
_FEWEST_PAIRS = 100


def tuned_projection(contexts: Floats, replies: Floats) -> Floats:
    """[D, D]: moves the replies' vectors towards the contexts that this speaker answers with them.

    It starts as the identity, and stays so unless held-out pairs gain. Rows are in random order.
    """
    projection = torch.eye(replies.shape[1], requires_grad=True)
    best = projection.detach().clone()
    if len(replies) < _FEWEST_PAIRS:
        return best.numpy()
    asked, said = torch.from_numpy(contexts), torch.from_numpy(replies)
    held, rng = min(int(_HELD_SHARE * len(said)), 2 * _BATCH), np.random.default_rng(0)

    def loss(rows: torch.Tensor) -> torch.Tensor:
        fit = asked[rows] @ functional.normalize(said[rows] @ projection, dim=1).T
        return functional.cross_entropy(_SCALE * fit, torch.arange(len(rows)))

    lowest = float("inf")
    for step in range(_STEPS + 1):
        if step % _CHECK_STEPS == 0:
            if (now := loss(torch.arange(held)).item()) >= lowest:
                break
            lowest, best = now, projection.detach().clone()
        rows = torch.from_numpy(held + rng.permutation(len(said) - held)[:_BATCH])
        (gradient,) = torch.autograd.grad(loss(rows), projection)
        projection.data -= _RATE * gradient / gradient.square().mean().sqrt().clamp(min=1e-12)
    return best.numpy()
