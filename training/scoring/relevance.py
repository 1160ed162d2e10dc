"""How much a reply owes to its context, as `rank` decoding sees it."""

import random
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

import torch

from engine.checkpoints.checkpoint import Checkpoint
from engine.model.seq2seq import pad
from engine.replies.decoding.lanes import in_lanes
from engine.replies.decoding.ranking import log_likelihoods, relevance
from engine.text.tokenizer import EOS, NO_CONTEXT

T = TypeVar("T")
_DRAWS, _CHOICES = 1000, 20
_BATCH = 64


class Example(NamedTuple):
    turns: Sequence[str]
    reply: str


def chunks(items: Sequence[T], size: int = _BATCH) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def relevances(checkpoint: Checkpoint, examples: Sequence[Example]) -> list[float]:
    """Each reply's score after its context: mean likelihood, for a model that has no prior."""
    model, has_prior = checkpoint.fast_model, checkpoint.manifest.has_prior
    wanted = [(tuple(example.turns), example.reply) for example in examples]
    choices: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for turns, text in dict.fromkeys(wanted):  # a small file's pairs are drawn many times over
        choices[turns].append(text)
    distinct = dict.fromkeys(text for _, text in wanted)
    ids = {text: (*checkpoint.tokenizer.encode(text), EOS) for text in distinct}

    @torch.inference_mode()
    def likelihoods(part: Sequence[tuple[Sequence[int], Sequence[str]]]) -> list[list[float]]:
        state = model.encode(pad([source for source, _ in part]).to(model.device))
        owners = [owner for owner, (_, texts) in enumerate(part) for _ in texts]
        replies = [ids[text] for _, texts in part for text in texts]
        totals = iter(log_likelihoods(model, state, owners, replies))
        return [[next(totals) for _ in texts] for _, texts in part]

    blank = [(NO_CONTEXT, chunk) for chunk in chunks(sorted(ids, key=len))] if has_prior else []
    priors = {
        text: log_prior
        for (_, texts), totals in zip(blank, in_lanes(likelihoods, blank, _BATCH), strict=True)
        for text, log_prior in zip(texts, totals, strict=True)
    }
    asked = [(checkpoint.source(turns), texts) for turns, texts in choices.items()]
    found = in_lanes(likelihoods, asked, len(asked[0][1]))
    scores = {
        (turns, text): relevance(log_p, priors[text]) if priors else log_p / len(ids[text])
        for (turns, texts), totals in zip(choices.items(), found, strict=True)
        for text, log_p in zip(texts, totals, strict=True)
    }
    return [scores[pair] for pair in wanted]


def hits_at_1(checkpoint: Checkpoint, examples: Sequence[Example]) -> float | None:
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
    scores = chunks(relevances(checkpoint, pairs), _CHOICES)
    return fmean(true > max(others) for true, *others in scores)
