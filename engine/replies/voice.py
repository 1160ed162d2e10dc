"""`rank` for a model that someone trained: their own reply where one fits, else an all-purpose one.

The decoder scores the candidates and writes none, since a small corpus teaches it only to splice.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.backends.loaded import LoadedModel
from engine.checkpoints.voice import FORMS, Floats, Origin, VoiceBank
from engine.replies.choosing import Graded, Source, context_vectors
from engine.replies.decoding.decoder import Task
from engine.replies.search import stored_terms, terms
from engine.replies.unsure import form_of
from engine.text.language import last_language, words
from engine.text.tokenizer import EOS, NO_CONTEXT

_NEAREST, _ALL_PURPOSE, _NEUTRAL = 5, 6, 5  # candidates of each sort
_LOOKED_AT = 64  # for each sort, before the guards
_CLOSE = 0.7  # from here on, two messages mean much the same
_FEW_REPLIES = 50
_BORROWED_WORDS = 2  # "ok" or "hi" is no change of language
_OWN_WORTH, _TYPICAL_WORTH, _CLOSE_WORTH = 0.2, 0.25, 0.5  # where being sensible is worth 1
_VARIETY = 0.05
_SOMEONE = frozenset("he she him her his he's she's they them their they' 他 她".split())
_YES_OR_NO = re.compile(
    r"(yes|yeah?|yep|yup|no|nope|nah|sure|of course|not really)\b|[是对對没沒][的啊呀有]|不是|当然",
    re.IGNORECASE,
)
_SURPRISE = re.compile(
    r"\b(really|rly|seriously|fr|indeed|kidding|is that (so|right))\b.{0,12}\?|\bwow\b"
    r"|是[吗嘛]|真的|果[然真]|竟有|当真|奇了",
    re.IGNORECASE,
)
_LISTENER = frozenset("you your you're you'll you've you'd u ur 你 您".split())
_NEWS_WORDS = 4  # a shorter remark seldom tells any


class Candidate(NamedTuple):
    row: int
    source: Source
    features: dict[str, float]


def _best_rows(scores: Floats, allowed: NDArray[np.bool_]) -> list[int]:
    rows = np.flatnonzero(allowed)
    if len(rows) > _LOOKED_AT:
        rows = rows[np.argpartition(-scores[rows], _LOOKED_AT)[:_LOOKED_AT]]
    return list(rows[np.argsort(-scores[rows], kind="stable")].tolist())


class VoiceSearch:
    """One context's view of a voice's bank."""

    def __init__(
        self, bank: VoiceBank, turns: Sequence[str], vectors: Floats, language: str
    ) -> None:
        """`vectors` is [2, D]: the whole context, and its last turn alone."""
        self._bank, self._form = bank, form_of(turns[-1])
        self._heard = frozenset().union(*map(terms, turns))
        told = words(turns[-1])
        self._is_news = len(told) >= _NEWS_WORDS and _LISTENER.isdisjoint(told)
        self._allowed = (bank.languages == language) | (bank.languages == "")
        self._fit, self._fit_alone = vectors @ bank.reply_vectors.T
        self._near, self._near_alone = (bank.context_vectors[:, n] @ vectors[n] for n in (0, 1))
        # Messages unlike those that the encoder learned from all look alike to it.
        others = self._near_alone[bank.origins == Origin.REPLY]
        usual = min(max(0.0, others.sum() / max(_FEW_REPLIES, len(others))), _CLOSE)
        self._stands_out = (self._near_alone - usual) / (1 - usual)
        self._all_purpose = bank.all_purpose[:, FORMS.index(self._form)]

    def _features(self, row: int) -> dict[str, float]:
        bank, text = self._bank, self._bank.lines[row]
        said, asks = stored_terms(text), form_of(text) in ("yes_no", "open")
        new = [0.0, *(bank.rarity.get(term, 1.0) for term in said - self._heard)]
        neutral, answers = bank.origins[row] == Origin.NEUTRAL, bool(_YES_OR_NO.match(text))
        found = {
            "bias": 1,
            "fit": self._fit[row],
            "fit_alone": self._fit_alone[row],
            "near_alone": self._near_alone[row],
            "close": max(0, self._stands_out[row] - _CLOSE) / (1 - _CLOSE),
            "neutral": neutral,
            "sentence": bank.origins[row] == Origin.SENTENCE,
            "all_purpose": max(0, self._all_purpose[row] - _CLOSE) / (1 - _CLOSE),
            "rarest_new": max(new),
            "new": math.log1p(sum(new)),
            "someone_new": bool(said & _SOMEONE - self._heard),
            "asks": asks and self._form == "remark",
            "answers_yes_no": answers and self._form == "yes_no",
            "answers_open": answers and self._form == "open",
            "answers_remark": answers and self._form == "remark",
            "surprise_at_no_news": not self._is_news and bool(_SURPRISE.search(text)),
            "request": self._form == "request",
            "open": self._form == "open",
            "yes_no": self._form == "yes_no",
        }
        return {name: float(value) for name, value in found.items()}

    def shortlist(self, accepts: Callable[[str], bool]) -> list[Candidate]:
        bank, seen = self._bank, set()

        def accepted(scores: Floats, among: NDArray[np.bool_]) -> Iterator[int]:
            for row in _best_rows(scores, among & self._allowed):
                text = bank.lines[row]
                if (key := " ".join(words(text)) or text) not in seen:
                    seen.add(key)
                    if accepts(text):
                        yield row

        own, fit = bank.origins != Origin.NEUTRAL, (self._fit + self._fit_alone) / 2
        near = np.maximum(self._near, self._near_alone)
        sorts = [
            (near + 0.5 * fit, bank.origins == Origin.REPLY, _NEAREST),
            (self._all_purpose + fit + 0.2 * bank.typical, own, _ALL_PURPOSE),
            (np.maximum(0.8 * self._all_purpose, near) + fit + 0.4 * bank.typical, ~own, _NEUTRAL),
        ]
        return [
            Candidate(row, "unsure" if sort else "bank", self._features(row))
            for sort, (scores, among, count) in enumerate(sorts)
            for row in islice(accepted(scores, among), count)
        ]


def _decoder_features(log_p: Floats, log_prior: Floats) -> dict[str, float]:
    """Each has an entry for each token: with the context, and with none."""
    return {
        "relevance": math.asinh(log_p.sum() - log_prior.sum()),
        "first_relevance": float(log_p[0] - log_prior[0]),
    }


def _language(turns: Sequence[str], known: Sequence[str]) -> str:
    language = last_language(turns)
    borrowed = language == "en" and len(words(turns[-1])) <= _BORROWED_WORDS
    if known and (language is None or (borrowed and language not in known)):
        return known[0]
    return language or "en"


def candidates(model: LoadedModel, tasks: Sequence[Task]) -> list[list[Candidate]]:
    """Those that each task accepts, with all their features."""
    checkpoint, bank = model.checkpoint, model.checkpoint.voice
    assert bank
    assert model.encoder
    known, vectors = checkpoint.manifest.languages, [task.turns for task in tasks]
    found = [
        VoiceSearch(bank, task.turns, its, _language(task.turns, known)).shortlist(
            task.accepts or bool
        )
        for task, its in zip(tasks, context_vectors(model.encoder, vectors), strict=True)
    ]
    longest = checkpoint.manifest.text.reply_tokens
    ids = [
        [[*checkpoint.tokenizer.encode(bank.lines[each.row]), EOS][:longest] for each in shortlist]
        for shortlist in found
    ]
    given = model.backend.token_log_p([checkpoint.source(task.turns) for task in tasks], ids)
    priors = given
    if checkpoint.manifest.has_prior:
        priors = model.backend.token_log_p([NO_CONTEXT] * len(tasks), ids)
    for shortlist, *scores in zip(found, given, priors, strict=True):
        for each, log_p, log_prior in zip(shortlist, *scores, strict=True):
            each.features.update(_decoder_features(log_p, log_prior))
    return found


def _graded(bank: VoiceBank, candidate: Candidate) -> tuple[float, Graded]:
    """Its worth also counts how well it shows who is speaking."""
    row, source, features = candidate
    logit = sum(weight * features.get(name, 0) for name, weight in bank.ranker.items())
    sensible = 0.5 + 0.5 * math.tanh(logit / 2)
    close = features["close"] * (source == "bank")
    worth = sensible + _CLOSE_WORTH * close + _TYPICAL_WORTH * float(bank.typical[row])
    worth += _OWN_WORTH * (1 - features["neutral"])
    return worth, Graded(bank.lines[row], source, sensible, sensible * close)


def voice_shortlists(model: LoadedModel, tasks: Sequence[Task]) -> list[list[Graded]]:
    """Each task's accepted candidates, the best first."""
    bank, ranked = model.checkpoint.voice, []
    assert bank
    for task, found in zip(tasks, candidates(model, tasks), strict=True):
        graded = [_graded(bank, candidate) for candidate in found]
        noise = np.random.default_rng(task.seed).normal(0, _VARIETY, len(graded))
        ranked.append([graded[i][1] for i in np.argsort(-(noise + [w for w, _ in graded]))])
    return ranked
