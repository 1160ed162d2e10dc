"""How much a reply owes to its context, as `rank` decoding sees it."""

import random
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

from engine.backends.base import Rows
from engine.backends.loaded import LoadedModel
from engine.replies.decoding.decoder import relevance
from engine.text.tokenizer import EOS, NO_CONTEXT

T = TypeVar("T")
_DRAWS, _CHOICES = 1000, 20
_BATCH = 64


class Example(NamedTuple):
    turns: Sequence[str]
    reply: str


def chunks(items: Sequence[T], size: int = _BATCH) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def relevances(model: LoadedModel, examples: Sequence[Example]) -> list[float]:
    """Each reply's score after its context: mean likelihood, for a model that has no prior."""
    checkpoint = model.checkpoint
    wanted = [(tuple(example.turns), example.reply) for example in examples]
    ids = {text: (*checkpoint.tokenizer.encode(text), EOS) for text in {t for _, t in wanted}}
    replies: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for turns, text in dict.fromkeys(wanted):  # a small file's pairs are drawn many times over
        replies[turns].append(text)

    def log_p(sources: Rows, texts: Sequence[Sequence[str]]) -> list[float]:
        found = model.backend.token_log_p(sources, [[ids[t] for t in each] for each in texts])
        return [float(tokens.sum()) for each in found for tokens in each]

    pairs = [(turns, text) for turns, texts in replies.items() for text in texts]
    totals = log_p([checkpoint.source(turns) for turns in replies], list(replies.values()))
    given = dict(zip(pairs, totals, strict=True))
    if not checkpoint.manifest.has_prior:
        return [given[turns, text] / len(ids[text]) for turns, text in wanted]
    texts = sorted(ids, key=lambda text: (len(text), text))
    parts = chunks(texts)
    priors = dict(zip(texts, log_p([NO_CONTEXT] * len(parts), parts), strict=True))
    return [relevance(given[turns, text], priors[text]) for turns, text in wanted]


def hits_at_1(model: LoadedModel, examples: Sequence[Example]) -> float | None:
    rng, pool = random.Random(0), sorted({example.reply for example in examples})
    if len(pool) < _CHOICES:
        return None
    drawn = (
        rng.sample(examples, _DRAWS) if len(examples) >= _DRAWS else rng.choices(examples, k=_DRAWS)
    )
    choices = [
        [e.reply, *(other for other in rng.sample(pool, _CHOICES) if other != e.reply)][:_CHOICES]
        for e in drawn
    ]
    pairs = [Example(e.turns, t) for e, texts in zip(drawn, choices, strict=True) for t in texts]
    scores = chunks(relevances(model, pairs), _CHOICES)
    return fmean(true > max(others) for true, *others in scores)
