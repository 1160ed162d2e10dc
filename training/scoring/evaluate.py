"""Scores a checkpoint on a dialogue file, beside human, random and constant replies."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeVar

from pydantic import BaseModel

from engine.backends.base import Rows
from engine.backends.loaded import LoadedModel
from engine.errors import BackchatError
from engine.model.config import DecodeOptions
from engine.replies.decoding.decoder import method_for, relevance
from engine.replies.responder import Request, Responder, bare_replies
from engine.text.dullness import is_dull
from engine.text.language import words
from engine.text.tokenizer import EOS, NO_CONTEXT
from training.data.dialogues import Dialogue
from training.data.pairs import PairEncoder
from training.scoring.likelihood import HeldOut
from training.scoring.shortfalls import (
    bank_has_collapsed,
    far_narrower,
    is_like_a_unigram,
    mostly_one,
    top_share,
)

T = TypeVar("T")
MAX_REPLY_BYTES = 200
_SAMPLES = 10
_GUARDED_TURNS = 40
_DRAWS, _CHOICES = 1000, 20  # for hits@1
_BATCH = 64


class ReplyScores(BaseModel):
    """Scores that any set of replies to the same prompts has."""

    distinct_2: float
    top10_share: float
    dull_share: float
    relevance: float


class Sample(BaseModel):
    turns: list[str]
    human: str
    reply: str


class Evaluation(ReplyScores):
    model: str
    decode: str
    bits_per_byte: float | None = None
    """None when the tokenizer loses text."""
    bits_per_byte_en: float | None = None
    bits_per_byte_zh: float | None = None
    perplexity: float | None
    """None beside a model with another tokenizer, whose tokens are not the same size."""
    hits_at_1: float | None
    """None when the file has fewer than 20 different replies."""
    ranked_by: str
    fallback_share: float
    collapsed: bool
    like_a_unigram: bool
    """Whether it did no better on its own validation pairs."""
    replies_scored: int
    prompts: int
    baselines: dict[str, ReplyScores]
    samples: list[Sample]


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


def distinct_2(replies: Sequence[str]) -> float:
    """The share of word pairs that are different (Li et al. 2016)."""
    pairs = [pair for said in map(words, replies) for pair in pairwise(said)]
    return len(set(pairs)) / max(1, len(pairs))


def is_scored(reply: str) -> bool:
    return len(reply.encode()) <= MAX_REPLY_BYTES


def _has_collapsed(
    model: LoadedModel, options: DecodeOptions, asked: Sequence[Example], served: Sequence[str]
) -> bool:
    if (bank := model.checkpoint.voice) and method_for(options, model.checkpoint) == "rank":
        return bank_has_collapsed(bank) or mostly_one(served)
    # Sampling hides a collapse behind noise, so the likeliest replies are looked at as well.
    greedy = [Request(e.turns, DecodeOptions(decode="greedy")) for e in asked]
    likeliest = [text for batch in chunks(greedy) for text in bare_replies(model, batch)]
    return mostly_one(likeliest) or far_narrower(served, [e.reply for e in asked])


def evaluate(
    model: LoadedModel,
    dialogues: Sequence[Dialogue],
    responder: Responder,
    options: DecodeOptions,
    prompts: int = 500,
    openings: bool = False,
) -> Evaluation:
    """`openings` takes the prompts from the dialogues' first turns only."""
    checkpoint = model.checkpoint
    every = [
        Example(d.turns[max(0, i - _GUARDED_TURNS) : i], d.turns[i])
        for d in dialogues
        for i in d.learn
    ]
    examples = [example for example in every if is_scored(example.reply)]
    pool = [example for example in every if len(example.turns) == 1] if openings else examples
    if not examples or not pool:
        raise BackchatError(f"The file has no replies of at most {MAX_REPLY_BYTES} bytes to score")
    rng = random.Random(0)
    asked = rng.sample(pool, min(prompts, len(pool)))

    def row(replies: Sequence[str], fallbacks: Sequence[str] = ()) -> ReplyScores:
        pairs = [Example(e.turns, reply) for e, reply in zip(asked, replies, strict=True)]
        return ReplyScores(
            distinct_2=distinct_2([reply for reply in replies if reply not in fallbacks]),
            top10_share=top_share(replies, 10),
            dull_share=fmean(is_dull(reply) or reply in fallbacks for reply in replies),
            relevance=fmean(relevances(model, pairs)),
        )

    requests = [Request(e.turns, options, seed) for seed, e in enumerate(asked)]
    answers = [a for batch in chunks(requests) for a in responder.respond(model, batch)]
    fallbacks = [answer.text for answer in answers if answer.source == "unsure"]
    served, human = (
        row([answer.text for answer in answers], fallbacks),
        row([e.reply for e in asked]),
    )
    commonest = Counter(example.reply for example in examples).most_common(1)[0][0]
    encoder = PairEncoder(checkpoint.tokenizer, checkpoint.manifest.text)
    held_out = HeldOut(encoder.build(d.keeping(is_scored) for d in dialogues), checkpoint.tokenizer)
    return Evaluation(
        model=checkpoint.name,
        decode=method_for(options, checkpoint),
        **held_out.score(checkpoint.model),
        **served.model_dump(),
        hits_at_1=hits_at_1(model, examples),
        ranked_by="mutual information" if checkpoint.manifest.has_prior else "mean likelihood",
        fallback_share=len(fallbacks) / len(asked),
        collapsed=_has_collapsed(model, options, asked, [answer.text for answer in answers]),
        like_a_unigram=is_like_a_unigram(checkpoint.manifest.scores),
        replies_scored=len(examples),
        prompts=len(asked),
        baselines={
            "human": human,
            "random": row([example.reply for example in rng.choices(pool, k=len(asked))]),
            "constant": row([commonest] * len(asked)),
        },
        samples=[
            Sample(turns=list(e.turns[-3:]), human=e.reply, reply=answer.text)
            for e, answer in zip(asked[:_SAMPLES], answers, strict=False)
        ],
    )
