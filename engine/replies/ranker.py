"""The learned ranker: what it is told of a candidate, and the grade that it expects."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from engine.checkpoints.bank import Floats, Kind
from engine.replies.search import Match, Search
from engine.text.language import language_of, words

Array = TypeVar("Array", bound=Any)
SPECIFIC_WEIGHT = 0.5
"""What being specific adds to a reply's worth, where being sensible is worth 1."""


def _asks(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "吗", "呢"))


def context_features(search: Search) -> list[float]:
    message = search.turns[-1]
    return [
        *search.nearest,
        len(search.turns) > 1,
        len(search.turns) > 1 and _asks(search.turns[-2]),
        math.log1p(len(words(message))),
        _asks(message),
        language_of(message) == "zh",
    ]


def reply_features(
    reply: str, kind: Kind | None, match: Match, log_p: Floats, log_prior: float
) -> list[float]:
    """`kind` is None for a reply that the decoder wrote; `log_p` has an entry for each token."""
    tokens, total = log_p.tolist(), float(log_p.sum())
    return [
        *match,
        *(kind == each for each in Kind),
        kind is None,
        _asks(reply),
        math.log(len(tokens)),
        total / len(tokens),
        min(tokens),
        sum(sorted(tokens)[:3]),
        sum(tokens[:3]),
        (total - log_prior) / len(tokens),
        math.asinh(total - log_prior),
        math.asinh(total),
    ]


def grade_logits(weights: Mapping[str, Array], features: Array) -> Array:
    """[N, 2]: that a reply is sensible; and that, if so, it is specific. For numpy and torch."""
    scaled = ((features - weights["mean"]) / weights["deviation"]).clip(-4, 4)
    hidden = (scaled @ weights["hidden"] + weights["hidden_bias"]).clip(0, None)
    logits: Array = hidden @ weights["output"] + scaled @ weights["direct"] + weights["bias"]
    return logits
