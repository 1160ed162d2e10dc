"""Decodes a batch of contexts, each by its own method, to the best reply that it accepts."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from engine.backends.base import SHORTEST_SOURCE, bucket
from engine.backends.draws import Candidate, Draw
from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import Checkpoint
from engine.model.config import DecodeOptions, Method
from engine.text.dullness import is_dull
from engine.text.language import Language, language_of, last_language
from engine.text.tokenizer import Tokenizer

Tokens = tuple[int, ...]
_REPETITION_PENALTY, _DULLNESS_PENALTY = 3.0, 1.0


@dataclass(frozen=True)
class Task:
    turns: Sequence[str]
    options: DecodeOptions
    seed: int | None = None
    accepts: Callable[[str], bool] | None = None
    """When given, it judges each candidate's text, and cut-off candidates are dropped."""
    suits: Callable[[str], bool] | None = None
    """A costly test, which is put only to a reply that is about to be chosen."""


def method_for(options: DecodeOptions, checkpoint: Checkpoint) -> Method:
    method = options.decode or checkpoint.manifest.decode or "rank"
    can_rank = checkpoint.manifest.has_prior or checkpoint.voice
    return "sample" if method == "rank" and not can_rank else method


@lru_cache(8)
def _other_language(tokenizer: Tokenizer) -> dict[Language | None, NDArray[np.bool_]]:
    """For each language, which tokens are in another."""
    found = np.array([language_of(tokenizer.decode([t])) or "" for t in range(len(tokenizer))])
    others = {language: (found != language) & (found != "") for language in get_args(Language)}
    return others | {None: np.zeros(len(found), bool)}


def _draw(task: Task, method: Method, checkpoint: Checkpoint) -> Draw:
    draw, options = Draw(), task.options
    if checkpoint.manifest.model.sentence_encoder:
        # It reads both languages alike, so the decoder has to be started in the right one.
        draw = Draw(banned_first=_other_language(checkpoint.tokenizer)[last_language(task.turns)])
    if method in ("greedy", "beam"):
        return replace(draw, count=options.beam_width if method == "beam" else 1)
    count = options.candidates if method == "rank" or task.accepts else 1
    return Draw(
        count, options.temperature, options.top_k, options.top_p, task.seed, draw.banned_first
    )


def propose(
    model: LoadedModel, method: Method, requests: Sequence[tuple[Sequence[int], Draw]]
) -> list[list[Candidate]]:
    """The candidates for each source. For `beam`, a draw's count is the width."""
    checkpoint, backend = model.checkpoint, model.backend
    length, ranked = checkpoint.manifest.text.reply_tokens, method == "rank"

    def work(part: Sequence[tuple[Sequence[int], Draw]]) -> list[list[Candidate]]:
        sources, draws = zip(*part, strict=True)
        if method == "beam":
            return backend.beam_search(sources, draws, length)
        return backend.sample(sources, draws, length, ranked)

    return backend.in_parts(work, requests, max(draw.count for _, draw in requests) * (1 + ranked))


def relevance(log_p: float, log_prior: float) -> float:
    """Pointwise mutual information with the context (Li et al. 2016)."""
    return log_p - log_prior


def repeated_share(tokens: Tokens) -> float:
    bigrams = list(pairwise(tokens))
    return 1 - len(set(bigrams)) / len(bigrams) if bigrams else 0.0


def beam_score(candidate: Candidate, options: DecodeOptions) -> float:
    return float(candidate.log_p / len(candidate.tokens) ** options.length_penalty)


def rank_score(candidate: Candidate, options: DecodeOptions) -> float:
    """Relevance alone favours odd replies and likelihood alone dull ones, so the two are mixed."""
    (tokens, log_p, log_prior), weight = candidate, options.prior_weight
    mixed = weight * relevance(log_p, log_prior) + (1 - weight) * log_p
    per_length = float(mixed / len(tokens) ** options.length_penalty)
    return per_length - _REPETITION_PENALTY * repeated_share(tokens)


def by_rank(
    candidates: Sequence[Candidate], options: DecodeOptions, text: Callable[[Tokens], str]
) -> Iterator[str]:
    """Their texts, best first, with dull ones marked down. Each is decoded only when needed."""
    queue = sorted((-rank_score(c, options), i, False) for i, c in enumerate(candidates))
    while queue:
        cost, index, marked_down = heapq.heappop(queue)
        reply = text(candidates[index].tokens)
        if marked_down or not is_dull(reply):
            yield reply
        else:
            heapq.heappush(queue, (cost + _DULLNESS_PENALTY, index, True))


def _in_order(
    candidates: list[Candidate],
    method: Method,
    options: DecodeOptions,
    text: Callable[[Sequence[int]], str],
) -> Iterator[str]:
    if method == "rank":
        return by_rank(candidates, options, text)
    if method == "beam":
        candidates = sorted(candidates, key=lambda candidate: -beam_score(candidate, options))
    return (text(candidate.tokens) for candidate in candidates)


def best_first(model: LoadedModel, method: Method, tasks: Sequence[Task]) -> list[Iterator[str]]:
    """The candidates that each task accepts."""
    checkpoint, found = model.checkpoint, []
    requests = [(checkpoint.source(t.turns), _draw(t, method, checkpoint)) for t in tasks]
    for task, candidates in zip(tasks, propose(model, method, requests), strict=True):
        whole = [c for c in candidates if c.finished or not task.accepts]
        texts = _in_order(whole, method, task.options, checkpoint.tokenizer.decode)
        found.append(filter(task.accepts, texts) if task.accepts else texts)
    return found


def decode(model: LoadedModel, tasks: Sequence[Task]) -> list[str | None]:
    """None where a task accepted no candidate."""
    replies: list[str | None] = [None] * len(tasks)
    by_method: dict[Method, list[int]] = defaultdict(list)
    for index, task in enumerate(tasks):
        by_method[method_for(task.options, model.checkpoint)].append(index)
    for method, indexes in by_method.items():
        found = best_first(model, method, [tasks[index] for index in indexes])
        for index, texts in zip(indexes, found, strict=True):
            replies[index] = next(
                filter(suits, texts) if (suits := tasks[index].suits) else texts, None
            )
    return replies


def capture_graphs(model: LoadedModel, options: DecodeOptions, batch_size: int) -> None:
    """Decode each shape of batch once. A graph that this misses is captured on first use."""
    if not model.backend.fixed_shapes:
        return
    from torch import OutOfMemoryError

    checkpoint = model.checkpoint
    method, words = method_for(options, checkpoint), checkpoint.source(["What did you do? 你呢？"])
    method = "beam" if method == "rank" and checkpoint.bank else method
    draw = _draw(Task((), options, accepts=bool), method, checkpoint)
    text = checkpoint.manifest.text
    lengths = {max(SHORTEST_SOURCE, bucket(n + 1)) for n in range(text.context_tokens)}
    # The largest first, so that the others fit in its scratch memory.
    for size, length in sorted(product({bucket(n + 1) for n in range(batch_size)}, lengths))[::-1]:
        with suppress(OutOfMemoryError):  # a worker would halve such a batch
            propose(model, method, [((words * length)[-length:], draw)] * size)
