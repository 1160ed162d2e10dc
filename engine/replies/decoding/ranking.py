"""Scores whole replies: how likely they are, and how much of that they owe to their context."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from engine.model.seq2seq import Seq2Seq, pad
from engine.model.state import State
from engine.replies.decoding.batch import seat
from engine.replies.decoding.options import Options
from engine.replies.decoding.sampling import Candidate
from engine.text.dullness import is_dull

Tokens = tuple[int, ...]
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384  # a pass; on a CPU, the logits should stay in its cache
_REPETITION_PENALTY, _DULLNESS_PENALTY = 3.0, 1.0


def log_likelihoods(
    model: Seq2Seq, state: State, owners: Sequence[int], replies: Sequence[Tokens]
) -> list[float]:
    """log p(reply | context), where `owners` gives each reply's row of `state`."""
    budget = _GPU_TOKENS if model.device.type == "cuda" else _CPU_TOKENS
    order = sorted(range(len(replies)), key=lambda index: -len(replies[index]))
    totals = torch.zeros(len(replies), device=model.device)
    start = 0
    while start < len(order):
        batch = order[start : start + max(8, budget // len(replies[order[start]]))]
        start += len(batch)
        batch.sort(key=owners.__getitem__)
        rows = np.array([owners[index] for index in batch])
        contexts, ranks = np.unique(rows, return_inverse=True)
        own = state.with_contexts(torch.from_numpy(contexts).to(model.device)).with_rows(
            torch.from_numpy(rows).to(model.device), seat(ranks, len(contexts), 1, model.device)
        )
        target = pad([replies[index] for index in batch]).to(model.device)
        totals[batch] = -model.losses(own, target).sum(1)
    return totals.tolist()


def relevance(log_p: float, log_prior: float) -> float:
    """Pointwise mutual information with the context (Li et al. 2016)."""
    return log_p - log_prior


def repeated_share(tokens: Tokens) -> float:
    bigrams = list(itertools.pairwise(tokens))
    return 1 - len(set(bigrams)) / len(bigrams) if bigrams else 0.0


def beam_score(candidate: Candidate, options: Options) -> float:
    return float(candidate.log_p / len(candidate.tokens) ** options.length_penalty)


def rank_score(candidate: Candidate, options: Options) -> float:
    """Relevance alone favours odd replies and likelihood alone dull ones, so the two are mixed."""
    (tokens, log_p, log_prior), weight = candidate, options.prior_weight
    mixed = weight * relevance(log_p, log_prior) + (1 - weight) * log_p
    per_length = float(mixed / len(tokens) ** options.length_penalty)
    return per_length - _REPETITION_PENALTY * repeated_share(tokens)


def by_rank(
    candidates: Sequence[Candidate], options: Options, text: Callable[[Tokens], str]
) -> Iterator[str]:
    """Their texts, best first, with dull ones marked down. Only those that lead are ever read."""
    queue = sorted((-rank_score(c, options), i, False) for i, c in enumerate(candidates))
    while queue:
        cost, index, marked_down = heapq.heappop(queue)
        reply = text(candidates[index].tokens)
        if marked_down or not is_dull(reply):
            yield reply
        else:
            heapq.heappush(queue, (cost + _DULLNESS_PENALTY, index, True))
