"""`rank` for a checkpoint with a bank: both propose, the decoder scores, and the ranker picks.

The design is AliMe Chat's (Qiu et al. 2017).
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import torch

from engine.backends.loaded import LoadedModel
from engine.checkpoints.bank import Bank, Floats, Kind
from engine.model.sentence_encoder import RECENT_TURNS
from engine.replies.decoding.decoder import Task, by_rank, draw_for, propose
from engine.replies.search import Match, Search, search_section
from engine.text.language import Language, language_of, last_language, words
from engine.text.tokenizer import EOS, NO_CONTEXT

_RETRIEVED, _BROAD, _GENERATED = 10, 2, 3
_SURE = 0.8  # that the bank's best is sensible; from here on the decoder writes nothing
_VARIETY = 0.015  # of a reply's worth, so that near equals take turns
Source = Literal["care", "book", "bank", "model", "unsure"]
_SOURCES: dict[Kind | None, Source] = {None: "model", Kind.BROAD: "unsure", Kind.MOVE: "unsure"}
Array = TypeVar("Array", bound=Any)
SPECIFIC_WEIGHT = 0.5
"""What being specific adds to a reply's worth, where being sensible is worth 1."""


class Graded(NamedTuple):
    text: str
    source: Source
    sensible: float
    specific: float
    """The ranker's chances that it is sensible; and that it is both."""

    @property
    def worth(self) -> float:
        return self.sensible + SPECIFIC_WEIGHT * self.specific


@torch.no_grad()
def context_vectors(model: LoadedModel, contexts: Sequence[Sequence[str]]) -> Floats:
    """[contexts, 2, D]: each whole, and its last turn alone."""
    encoder, tokenizer = model.checkpoint.sentences()
    recent = [turns[: -RECENT_TURNS - 1 : -1] for turns in contexts]
    found = model.backend.turn_means([tokenizer.encode_turn(t) for turns in recent for t in turns])
    means = found.new_zeros(len(recent), 2, RECENT_TURNS, found.shape[1])
    present = torch.arange(RECENT_TURNS) < torch.tensor(list(map(len, recent)))[:, None]
    means[:, 0][present] = found
    means[:, 1, 0] = means[:, 0, 0]
    vectors = encoder.context_head(means.flatten(0, 1).to(model.backend.device))
    both: Floats = vectors.unflatten(0, (-1, 2)).cpu().numpy()
    return both


@torch.no_grad()
def reply_vectors(model: LoadedModel, replies: Sequence[str]) -> tuple[Floats, Floats]:
    """Their vectors, and the decoder's log p(reply) with no context."""
    encoder, tokenizer = model.checkpoint.sentences()
    means = model.backend.turn_means([tokenizer.encode_turn(reply) for reply in replies])
    vectors = encoder.reply_head(means[:, None].to(model.backend.device))
    (log_p,) = model.backend.token_log_p([NO_CONTEXT], [_token_ids(model, replies)])
    return vectors.cpu().numpy(), np.array([tokens.sum() for tokens in log_p], np.float32)


def _token_ids(model: LoadedModel, replies: Sequence[str]) -> list[list[int]]:
    return [[*model.checkpoint.tokenizer.encode(reply), EOS] for reply in replies]


def _asks(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "吗", "呢"))


def _context_features(search: Search) -> list[float]:
    message = search.turns[-1]
    return [
        *search.nearest,
        len(search.turns) > 1,
        len(search.turns) > 1 and _asks(search.turns[-2]),
        math.log1p(len(words(message))),
        _asks(message),
        language_of(message) == "zh",
    ]


def _reply_features(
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


class Chooser:
    def __init__(self, model: LoadedModel, bank: Bank) -> None:
        self._model, self._bank = model, bank

    def search(self, contexts: Sequence[Sequence[str]]) -> list[Search]:
        vectors, sections = context_vectors(self._model, contexts), self._bank.sections
        by_language: dict[Language, list[int]] = defaultdict(list)
        for row, turns in enumerate(contexts):
            language = last_language(turns) or "en"
            by_language[language if language in sections else next(iter(sections))].append(row)
        found: dict[int, Search] = {}
        for language, rows in by_language.items():
            searches = search_section(
                sections[language], [contexts[r] for r in rows], vectors[rows]
            )
            found.update(zip(rows, searches, strict=True))
        return [found[row] for row in range(len(contexts))]

    def features(
        self, searches: Sequence[Search], candidates: Sequence[Sequence[str]]
    ) -> list[list[tuple[Kind | None, list[float]]]]:
        """For each search's candidates, their kind and the ranker's inputs."""
        model = self._model
        places = [
            {reply: search.place_of(reply) for reply in replies}
            for search, replies in zip(searches, candidates, strict=True)
        ]
        new = list({reply: 0 for found in places for reply, at in found.items() if at is None})
        measured = (
            dict(zip(new, zip(*reply_vectors(model, new), strict=True), strict=True)) if new else {}
        )
        sources = [model.checkpoint.source(search.turns) for search in searches]
        scores = model.backend.token_log_p(sources, [_token_ids(model, c) for c in candidates])
        rows = []
        for search, replies, found, of_replies in zip(
            searches, candidates, places, scores, strict=True
        ):
            shared, row = _context_features(search), []
            for reply, log_p in zip(replies, of_replies, strict=True):
                place = found[reply]
                kind, vector, prior = (
                    (None, *measured[reply]) if place is None else search.at(place)
                )
                match = search.match(reply, vector, place)
                row.append((kind, shared + _reply_features(reply, kind, match, log_p, prior)))
            rows.append(row)
        return rows

    def grade(
        self, searches: Sequence[Search], candidates: Sequence[Sequence[str]]
    ) -> list[list[Graded]]:
        graded: list[list[Graded]] = []
        for replies, row in zip(candidates, self.features(searches, candidates), strict=True):
            graded.append([])
            if not replies:
                continue
            logits = grade_logits(self._bank.ranker, np.array([x for _, x in row], np.float32))
            chances = (0.5 + 0.5 * np.tanh(logits / 2)).cumprod(1).tolist()
            for reply, (kind, _), (sensible, specific) in zip(replies, row, chances, strict=True):
                graded[-1].append(Graded(reply, _SOURCES.get(kind, "bank"), sensible, specific))
        return graded

    def _written(self, tasks: Sequence[Task]) -> list[list[str]]:
        """The likeliest of each task's samples."""
        checkpoint, written = self._model.checkpoint, []
        requests = [(checkpoint.source(task.turns), draw_for(task, "rank")) for task in tasks]
        for task, found in zip(tasks, propose(self._model, "rank", requests), strict=True):
            whole = [candidate for candidate in found if candidate.finished]
            texts = by_rank(whole, task.options, checkpoint.tokenizer.decode)
            written.append(list(islice(filter(task.accepts, dict.fromkeys(texts)), _GENERATED)))
        return written

    def shortlists(self, tasks: Sequence[Task], sure: float = _SURE) -> list[list[Graded]]:
        """Each task's accepted candidates, the best first."""
        searches = self.search([task.turns for task in tasks])
        retrieved = [
            search.shortlist(task.accepts or bool, _RETRIEVED, _BROAD)
            for search, task in zip(searches, tasks, strict=True)
        ]
        graded = self.grade(searches, retrieved)
        doubtful = [i for i, found in enumerate(graded) if all(g.sensible < sure for g in found)]
        if doubtful:
            written = self._written([tasks[i] for i in doubtful])
            new = [
                [t for t in texts if t not in retrieved[i]]
                for i, texts in zip(doubtful, written, strict=True)
            ]
            for i, more in zip(
                doubtful, self.grade([searches[i] for i in doubtful], new), strict=True
            ):
                graded[i] += more
        return [_best_first(found, task.seed) for found, task in zip(graded, tasks, strict=True)]


def _best_first(graded: list[Graded], seed: int | None) -> list[Graded]:
    noise = np.random.default_rng(seed).normal(0, _VARIETY, len(graded))
    return [graded[i] for i in np.argsort(-(noise + [each.worth for each in graded]))]
