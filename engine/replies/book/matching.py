"""Finds the entry that a text is nearest to, and the chance that it asks just that."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from engine.backends.base import Floats
from engine.replies.book.entry import Entry
from engine.replies.book.index import Index
from engine.replies.book.meaning import Meaning, Meanings, unit
from engine.replies.book.wording import is_asking
from engine.text.language import language_of, words

Terms = Mapping[str, float]
_POOLED = 3  # phrasings; not all, since unrelated questions may share an answer such as "Yes."
_ANSWER_START = 160  # characters, which say what an answer is about
_TIE = 0.06  # so near, the asker's language wins, and then what was taught from the chat
_BARE_WORDS = 3  # so short an answer may be that of unrelated questions
_LEAST_WEIGHT = 50.0  # of about one rare term, so that sharing only "yes" counts for little
_NO_RIVAL = 0.45  # a book of few entries is scored as if it had one more, this close


class Candidate(NamedTuple):
    entry: Entry
    layer: int
    vector: Floats
    cosine: float
    answer_cosine: float
    overlap: float
    explained: float
    """How much of the text's wording is in the entry, with its answer."""
    covered: float
    """How much of the question's wording is in the text."""

    @property
    def closeness(self) -> float:
        return self.cosine + 0.4 * self.answer_cosine + 0.2 * self.overlap + 0.3 * self.explained


class Match(NamedTuple):
    entry: Entry
    chance: float


def _share(terms: Terms, others: Terms, least: float = _LEAST_WEIGHT) -> float:
    return sum(w for term, w in terms.items() if term in others) / (sum(terms.values()) + least)


def _candidates(
    meanings: Meanings, layers: Sequence[Index], text: str, vector: Floats
) -> list[Candidate]:
    near = [(n, of[:_POOLED]) for n, index in enumerate(layers) for of in index.nearest(vector)]
    answers = [phrasings[0][0].answer[:_ANSWER_START] for _, phrasings in near]
    said, found = meanings.weighed_terms(text), []
    for (layer, phrasings), answer, read in zip(near, answers, meanings.read(answers), strict=True):
        entries, vectors = zip(*phrasings, strict=True)
        asked = [meanings.weighed_terms(entry.question) for entry in entries]
        known = {
            t: w for terms in (*asked, meanings.weighed_terms(answer)) for t, w in terms.items()
        }
        found.append(
            Candidate(
                entries[0],
                layer,
                vectors[0],
                cosine=float(max(vectors[0] @ vector, unit(np.sum(vectors, 0)) @ vector)),
                answer_cosine=float(read.vector @ vector),
                overlap=max(math.sqrt(_share(said, q) * _share(q, said)) for q in asked),
                explained=_share(said, known),
                covered=max(_share(q, said) for q in asked),
            )
        )
    return found


def described(
    meanings: Meanings, layers: Sequence[Index], text: str, meaning: Meaning
) -> tuple[Entry, list[float]] | None:
    """The nearest entry, and the features that its chance is worked out from."""
    if not (found := _candidates(meanings, layers, text, meaning.vector)):
        return None
    language = language_of(text)

    def shelf(candidate: Candidate) -> tuple[bool, int]:
        return language_of(candidate.entry.question) != language, candidate.layer

    best = max(found, key=lambda c: c.closeness - _TIE * (3 * shelf(c)[0] + c.layer))
    # The same question in another language or layer is no reason for doubt.
    rivals = [c.closeness for c in found if c is not best and shelf(c) == shelf(best)]
    margin = best.closeness - max([_NO_RIVAL, *rivals])
    (asked,), foreign = meanings.of(best.vector[None]), shelf(best)[0]
    said, question = (dict.fromkeys(meanings.terms(t), 1.0) for t in (text, best.entry.question))
    return best.entry, [
        best.cosine,
        best.answer_cosine,
        best.overlap,
        best.explained,
        best.covered,
        min(margin, 0.5),
        min(margin, 0.12),
        # Many words in common, but not the telling ones, is the mark of a near miss.
        math.sqrt(_share(said, question, 1) * _share(question, said, 1)),
        float(np.abs(meaning.chances - asked.chances).sum() / 2),
        math.log(1 + len(said)),
        asked.fact,
        is_asking(text),
        is_asking(best.entry.question),
        foreign,
        language == "zh",
    ]


def match_logits(head: Mapping[str, Floats], features: Floats) -> Floats:
    scaled = (features - head["match_mean"]) / head["match_deviation"]
    hidden = (scaled @ head["match_hidden"] + head["match_hidden_bias"]).clip(0)
    logits: Floats = hidden @ head["match_output"] + scaled @ head["match"] + head["match_bias"]
    return logits


def _in_force(layers: Sequence[Index], entry: Entry) -> Entry:
    """To teach one phrasing of a question anew changes the answer to them all."""
    if len(layers) > 1 and len(words(entry.answer[:100])) > _BARE_WORDS:
        own = next(n for n, index in enumerate(layers) if entry.answer in index.phrasings)
        for index, question in product(layers[:own], layers[own].phrasings[entry.answer]):
            if language_of(question) == language_of(entry.question) and (
                new := index.exact(question)
            ):
                return new
    return entry


def exact_match(layers: Sequence[Index], text: str) -> Entry | None:
    entry = next(filter(None, (index.exact(text) for index in layers)), None)
    return entry and _in_force(layers, entry)


def best_match(
    meanings: Meanings, layers: Sequence[Index], text: str, meaning: Meaning
) -> Match | None:
    """`layers` start with the one that overrides the others."""
    if entry := exact_match(layers, text):
        return Match(entry, 1)
    if not (found := described(meanings, layers, text, meaning)):
        return None
    (logit,) = match_logits(meanings.head, np.array(found[1:], np.float32))
    return Match(_in_force(layers, found[0]), 0.5 + 0.5 * math.tanh(logit / 2))
