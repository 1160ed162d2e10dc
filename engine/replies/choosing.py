"""`rank` for a checkpoint with a bank: both propose, the decoder scores, and the ranker picks.

The design is AliMe Chat's (Qiu et al. 2017).
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from engine.backends.loaded import LoadedModel
from engine.checkpoints.bank import Bank, Floats, Kind
from engine.model.config import RECENT_TURNS
from engine.replies.decoding.decoder import Task, best_first
from engine.replies.search import Search, search_section
from engine.replies.unsure import last_sentence
from engine.text.language import Language, language_of, last_language, words
from engine.text.tokenizer import EOS, NO_CONTEXT

_RETRIEVED, _BROAD, _GENERATED, _SCORED = 10, 2, 2, 3
_SURE = 0.3  # that the bank's best is sensible; from here on the decoder writes nothing
_LIKELY, _CLEAR_LEAD = 0.6, 0.05  # past both, the decoder's scores gain nothing in cross-validation
_SHORTEST_SUBJECT = 3  # words
_VARIETY = 0.02  # of a reply's worth, so that near equals take turns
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


def _own_subject(turns: Sequence[str]) -> str:
    """In mid-conversation, people often react in one sentence and go on in the next."""
    last = last_sentence(turns[-1])
    return last if turns[1:] and len(words(last)) >= _SHORTEST_SUBJECT else turns[-1]


def context_vectors(
    model: LoadedModel, contexts: Sequence[Sequence[str]], alone: Sequence[str] = ()
) -> Floats:
    """[contexts, 2, D]: each whole; and its last turn, or the text in `alone`, by itself."""
    tokenizer = model.checkpoint.turn_tokenizer
    recent = [turns[: -RECENT_TURNS - 1 : -1] for turns in contexts]
    texts = [*chain.from_iterable(recent), *alone]
    found = model.backend.turn_means(list(map(tokenizer.encode_turn, texts)))
    found, apart = np.split(found, [len(texts) - len(alone)])
    means = np.zeros((len(recent), 2, RECENT_TURNS, found.shape[1]), np.float32)
    present = np.arange(RECENT_TURNS) < np.array(list(map(len, recent)))[:, None]
    means[:, 0][present] = found
    means[:, 1, 0] = apart if alone else means[:, 0, 0]
    vectors = model.backend.head("context_head", means.reshape(-1, *means.shape[2:]))
    return vectors.reshape(len(recent), 2, -1)


def reply_vectors(model: LoadedModel, replies: Sequence[str]) -> tuple[Floats, Floats]:
    """Their vectors, and the decoder's log p(reply) with no context."""
    tokenizer = model.checkpoint.turn_tokenizer
    means = model.backend.turn_means([tokenizer.encode_turn(reply) for reply in replies])
    vectors = model.backend.head("reply_head", means[:, None])
    (log_p,) = model.backend.token_log_p([NO_CONTEXT], [_token_ids(model, replies)])
    return vectors, np.array([tokens.sum() for tokens in log_p], np.float32)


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


class Described(NamedTuple):
    """A candidate, with the ranker's inputs so far."""

    text: str
    kind: Kind | None
    """None for a reply that the decoder wrote."""
    log_prior: float
    features: list[float]


def _decoder_features(log_p: Floats, log_prior: float) -> list[float]:
    """`log_p` has an entry for each token."""
    tokens, total = log_p.tolist(), float(log_p.sum())
    return [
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
        vectors = context_vectors(self._model, contexts, list(map(_own_subject, contexts)))
        sections = self._bank.sections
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

    def describe(self, search: Search, replies: Sequence[str]) -> list[Described]:
        """All that is known before the decoder has scored them."""
        places = {reply: search.place_of(reply) for reply in replies}
        new = [reply for reply, place in places.items() if place is None]
        measured = zip(*reply_vectors(self._model, new), strict=True) if new else iter(())
        shared, described = _context_features(search), []
        for reply, place in places.items():
            kind, vector, prior = (None, *next(measured)) if place is None else search.at(place)
            own = [*search.match(reply, vector, place), *(kind == each for each in (*Kind, None))]
            described.append(Described(reply, kind, prior, [*shared, *own, _asks(reply)]))
        return described

    def score(
        self, searches: Sequence[Search], candidates: Sequence[Sequence[Described]]
    ) -> list[list[Described]]:
        """Each search's candidates, with the decoder's scores added."""
        model = self._model
        sources = [model.checkpoint.source(search.turns) for search in searches]
        replies = [_token_ids(model, [each.text for each in found]) for found in candidates]
        return [
            [
                each._replace(features=each.features + _decoder_features(log_p, each.log_prior))
                for each, log_p in zip(found, scores, strict=True)
            ]
            for found, scores in zip(
                candidates, model.backend.token_log_p(sources, replies), strict=True
            )
        ]

    def _grade(self, candidates: Sequence[Described]) -> list[Graded]:
        """Inputs that are still missing are taken to be average."""
        features = np.tile(self._bank.ranker["mean"], (len(candidates), 1))
        for row, each in zip(features, candidates, strict=True):
            row[: len(each.features)] = each.features
        chances = 0.5 + 0.5 * np.tanh(grade_logits(self._bank.ranker, features) / 2)
        return [
            Graded(each.text, _SOURCES.get(each.kind, "bank"), *both)
            for each, both in zip(candidates, chances.cumprod(1).tolist(), strict=True)
        ]

    def _rank(
        self, searches: Sequence[Search], replies: Sequence[Sequence[str]], scored: int
    ) -> list[list[Graded]]:
        """The decoder's scores cost the most, so only the few that lead without them get any."""
        graded, close = [], {}
        for row, (search, texts) in enumerate(zip(searches, replies, strict=True)):
            found = self.describe(search, texts)
            first = self._grade(found)
            order = np.argsort([-each.worth for each in first], kind="stable")[:scored]
            graded.append([first[n] for n in order])
            if not _has_clear_leader(graded[row]):
                close[row] = [found[n] for n in order]
        if close:
            with_scores = self.score([searches[row] for row in close], list(close.values()))
            for row, found in zip(close, with_scores, strict=True):
                graded[row] = self._grade(found)
        return graded

    def _written(self, tasks: Sequence[Task]) -> list[list[str]]:
        """The best of each task's beam."""
        found = best_first(self._model, "beam", tasks)
        return [list(islice(texts, _GENERATED)) for texts in found]

    def shortlists(
        self, tasks: Sequence[Task], sure: float = _SURE, scored: int = _SCORED
    ) -> list[list[Graded]]:
        """Each task's accepted candidates, the best first."""
        searches = self.search([task.turns for task in tasks])
        retrieved = [
            search.shortlist(task.accepts or bool, _RETRIEVED, _BROAD)
            for search, task in zip(searches, tasks, strict=True)
        ]
        graded = self._rank(searches, retrieved, scored)
        doubtful = [i for i, found in enumerate(graded) if all(g.sensible < sure for g in found)]
        if doubtful:
            written = self._written([tasks[i] for i in doubtful])
            new = [
                [t for t in texts if t not in retrieved[i]]
                for i, texts in zip(doubtful, written, strict=True)
            ]
            for i, more in zip(
                doubtful, self._rank([searches[i] for i in doubtful], new, scored), strict=True
            ):
                graded[i] += more
        return [_by_worth(found, task.seed) for found, task in zip(graded, tasks, strict=True)]


def _has_clear_leader(ranked: Sequence[Graded]) -> bool:
    if len(ranked) < 2 or ranked[0].source == "model" or ranked[0].sensible < _LIKELY:
        return False
    return ranked[0].worth - ranked[1].worth >= _CLEAR_LEAD


def _by_worth(graded: list[Graded], seed: int | None) -> list[Graded]:
    noise = np.random.default_rng(seed).normal(0, _VARIETY, len(graded))
    return [graded[i] for i in np.argsort(-(noise + [each.worth for each in graded]))]
