"""Finds the entry that a text is nearest to, and the chance that it asks just that."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np

from engine.backends.base import Floats
from engine.replies.book.entry import Entry
from engine.replies.book.index import Index
from engine.replies.book.likeness import likeness
from engine.replies.book.meaning import Meaning, Meanings
from engine.replies.book.wording import is_asking
from engine.text.language import language_of, words

_POOLED = 3  # phrasings; not all, since unrelated questions may share an answer such as "Yes."
_ANSWER_START = 160  # characters, which say what an answer is about
_TIE = 0.7  # in logits; so near, the asker's language wins, and then what was taught from the chat
_EARLIER = 0.3  # how much a word of the question before a follow-up counts
_BARE_WORDS = 3  # so short an answer may be that of unrelated questions


class Candidate(NamedTuple):
    entry: Entry
    vector: Floats
    likeness: Floats
    is_foreign: bool
    layer: int


class Match(NamedTuple):
    entry: Entry
    chance: float


def candidates(
    meanings: Meanings, layers: Sequence[Index], text: str, vector: Floats, earlier: str = ""
) -> list[Candidate]:
    """The few answers of each layer whose questions are nearest as wholes."""
    near = [(n, of[:_POOLED]) for n, index in enumerate(layers) for of in index.nearest(vector)]
    if not near:
        return []
    texts = [[of[0].answer[:_ANSWER_START], *(entry.question for entry in of)] for _, of in near]
    said, *others = meanings.tokens([text, *chain(*texts)])
    if earlier:
        is_earlier = np.arange(len(said.ids)) < len(meanings.tokens([earlier])[0].ids)
        said = said._replace(rarity=np.where(is_earlier, _EARLIER * said.rarity, said.rarity))
    unread, language = iter(others), language_of(text)
    read = [list(islice(unread, len(each))) for each in texts]
    rows = likeness(vector, said, [each[1:] for each in read], [each[0] for each in read])
    return [
        Candidate(
            of[0], tokens[1].whole, row, all(language_of(e.question) != language for e in of), layer
        )
        for (layer, of), tokens, row in zip(near, read, rows, strict=True)
    ]


def described(
    meanings: Meanings, found: Sequence[Candidate], text: str, meaning: Meaning
) -> tuple[Entry, list[float]]:
    """The nearest entry, and the features that its chance is worked out from."""
    head = meanings.head
    closeness = np.array([each.likeness for each in found]) @ head["closeness"]
    shelves = np.array([3 * each.is_foreign + each.layer for each in found])
    place = int(np.argmax(closeness - _TIE * shelves))
    # The same question in another language or layer is no reason for doubt.
    rivals = closeness[(shelves == shelves[place]) & (np.arange(len(found)) != place)]
    # A book of few entries is scored as if it had one more.
    margin = float(closeness[place] - np.logaddexp.reduce([*head["no_rival"], *rivals]))
    best = found[place]
    (asked,) = meanings.of(best.vector[None])
    return best.entry, [
        *best.likeness.tolist(),
        min(margin, 8),
        min(margin, 2),
        float(np.abs(meaning.chances - asked.chances).sum() / 2),
        math.log(1 + len(words(text))),
        meaning.fact,
        asked.fact,
        is_asking(text),
        is_asking(best.entry.question),
        best.is_foreign,
        language_of(text) == "zh",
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
    meanings: Meanings, layers: Sequence[Index], text: str, meaning: Meaning, earlier: str = ""
) -> Match | None:
    """`layers` start with the one that overrides the rest. A follow-up starts with `earlier`."""
    if entry := exact_match(layers, text):
        return Match(entry, 1)
    if not (found := candidates(meanings, layers, text, meaning.vector, earlier)):
        return None
    nearest, features = described(meanings, found, text, meaning)
    (logit,) = match_logits(meanings.head, np.array(features, np.float32))
    return Match(_in_force(layers, nearest), 0.5 + 0.5 * math.tanh(logit / 2))
