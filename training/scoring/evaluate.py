"""Scores a checkpoint on a dialogue file, beside human, random and constant replies."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeVar

from pydantic import BaseModel

from engine.backends.loaded import LoadedModel
from engine.errors import BackchatError
from engine.model.config import DecodeOptions
from engine.replies.decoding.decoder import method_for
from engine.replies.responder import Request, Responder, bare_replies
from engine.text.dullness import is_dull
from training.data.dialogues import Dialogue
from training.data.pairs import Encoder
from training.scoring.diversity import distinct_2, top_share
from training.scoring.likelihood import HeldOut
from training.scoring.relevance import Example, chunks, hits_at_1, relevances

T = TypeVar("T")
MAX_REPLY_BYTES = 200
_SAMPLES = 10
_GUARDED_TURNS = 40


class Row(BaseModel):
    """Scores that any set of replies to the same prompts has."""

    distinct_2: float
    top10_share: float
    dull_share: float
    relevance: float


class Sample(BaseModel):
    turns: list[str]
    human: str
    reply: str


class Report(Row):
    model: str
    decode: str
    bits_per_byte: float | None = None
    """None when the tokenizer loses text."""
    bits_per_byte_en: float | None = None
    bits_per_byte_zh: float | None = None
    perplexity: float
    hits_at_1: float | None
    """None when the file has fewer than 20 different replies."""
    ranked_by: str
    fallback_share: float
    collapsed: bool
    replies_scored: int
    prompts: int
    baselines: dict[str, Row]
    samples: list[Sample]


def is_scored(reply: str) -> bool:
    return len(reply.encode()) <= MAX_REPLY_BYTES


def _in_batches(
    call: Callable[[Sequence[Request]], list[T]], requests: Sequence[Request]
) -> list[T]:
    return [result for batch in chunks(requests) for result in call(batch)]


def evaluate(
    model: LoadedModel,
    dialogues: Sequence[Dialogue],
    responder: Responder,
    options: DecodeOptions,
    prompts: int = 500,
    openings: bool = False,
) -> Report:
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

    def row(replies: Sequence[str], fallbacks: Sequence[str] = ()) -> Row:
        pairs = [Example(e.turns, reply) for e, reply in zip(asked, replies, strict=True)]
        return Row(
            distinct_2=distinct_2([reply for reply in replies if reply not in fallbacks]),
            top10_share=top_share(replies, 10),
            dull_share=fmean(is_dull(reply) or reply in fallbacks for reply in replies),
            relevance=fmean(relevances(model, pairs)),
        )

    requests = [Request(e.turns, options, seed) for seed, e in enumerate(asked)]
    answers = _in_batches(lambda batch: responder.respond(model, batch), requests)
    fallbacks = [answer.text for answer in answers if answer.source == "fallback"]
    served, human = (
        row([answer.text for answer in answers], fallbacks),
        row([e.reply for e in asked]),
    )
    # Sampling hides a collapse behind noise, so the likeliest replies are looked at as well.
    greedy = [Request(e.turns, DecodeOptions(decode="greedy")) for e in asked]
    likeliest = _in_batches(lambda batch: bare_replies(model, batch), greedy)
    commonest = Counter(example.reply for example in examples).most_common(1)[0][0]
    encoder = Encoder(checkpoint.tokenizer, checkpoint.manifest.text)
    held_out = HeldOut(encoder.build(d.keeping(is_scored) for d in dialogues), checkpoint.tokenizer)
    return Report(
        model=checkpoint.name,
        decode=method_for(options, checkpoint),
        **held_out.score(checkpoint.model),
        **served.model_dump(),
        hits_at_1=hits_at_1(model, examples),
        ranked_by="mutual information" if checkpoint.manifest.has_prior else "mean likelihood",
        fallback_share=len(fallbacks) / len(asked),
        collapsed=(len(asked) >= 10 and top_share(likeliest, 1) >= 0.5)
        or served.top10_share >= human.top10_share + 0.4,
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
