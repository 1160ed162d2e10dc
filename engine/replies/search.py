"""Finds the replies of a bank that may suit a context, and measures how well. Free of torch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.checkpoints.bank import Floats, Kind, Section
from engine.text.language import words

_NEAREST_SETS, _BROAD_SETS = 48, 12
_FIT_WEIGHT = 0.7
_KIND_BONUS = np.array([0, -0.05, 0.08, 0.08, 0, -0.1], np.float32)  # groups' replies assume less
_WITHOUT_HISTORY = 0.08  # what a match loses, if it holds only for the last turn read alone
_STEM = 5


def terms(text: str) -> frozenset[str]:
    """The starts of English words; Chinese characters, alone and in pairs."""
    found = [word[:_STEM] for word in words(text)]
    return frozenset([*found, *(a + b for a, b in pairwise(found) if not (a + b).isascii())])


stored_terms = lru_cache(4096)(terms)
"""For the bank's own texts. Those of users are not to be kept."""


class Match(NamedTuple):
    """How a reply relates to a context. Where it is not in the bank, what is unknown is 0."""

    fit: float
    """Of the reply's vector and the context's."""
    fit_alone: float
    """The same for the last turn, read without those before it."""
    consensus: float
    """Of the reply's vector and those of the nearest contexts' replies."""
    echo: float
    """The rarest term that the reply shares with the context."""
    novelty: float
    """The rarest term that the reply brings in."""
    novelty_sum: float
    near: float = 0
    """Of the context's vector and the nearest one in the reply's set."""
    near_alone: float = 0
    near_mean: float = 0
    overlap: float = 0
    """The share of the message's terms that are in the set's nearest message."""
    overlap_back: float = 0
    coverage: float = 0
    """The share of them that are in any of its nearest messages."""
    assumed: float = 0
    """The rarest term that the reply took from its own conversation and that this one lacks."""


def search_section(
    section: Section, contexts: Sequence[Sequence[str]], vectors: Floats
) -> list["Search"]:
    """`vectors` is [contexts, 2, D]: each whole, and its last turn alone."""
    similarities = vectors.reshape(-1, vectors.shape[2]) @ section.context_vectors.T
    rows = zip(contexts, vectors, similarities.reshape(len(vectors), 2, -1), strict=True)
    return [Search(section, *row) for row in rows]


class Search:
    """One context's view of a bank."""

    def __init__(
        self, section: Section, turns: Sequence[str], vectors: Floats, similarities: Floats
    ) -> None:
        self.turns, self._section = turns, section
        self._vectors, self._similarities = vectors, similarities
        self._asked = terms(turns[-1])
        self._heard = self._asked.union(*map(terms, turns[:-1]))
        whole, alone = similarities
        either = np.maximum(whole, alone - _WITHOUT_HISTORY) if len(turns) > 1 else whole
        self._near = np.maximum.reduceat(either, section.context_starts[:-1])
        self._near += _KIND_BONUS[section.kinds]
        self.nearest = float(whole.max()), float(alone.max())
        self._best, scores = self._replies_of(_largest(self._near, _NEAREST_SETS))
        weights = np.exp(10 * (scores - scores[0]))
        self._consensus = weights @ self._section.reply_vectors[self._best] / weights.sum()

    def _replies_of(self, sets: NDArray[np.intp]) -> tuple[NDArray[np.intp], Floats]:
        """The best first, with their scores."""
        starts = self._section.reply_starts
        places = np.concatenate([np.arange(starts[n], starts[n + 1]) for n in sets])
        fit = self._section.reply_vectors[places] @ self._vectors[0]
        scores = self._near[self._section.set_of[places]] + _FIT_WEIGHT * fit
        order = np.argsort(-scores, kind="stable")
        return places[order], scores[order]

    def _accepted(
        self, places: Iterable[int], accepts: Callable[[str], bool], each: int
    ) -> Iterator[str]:
        """At most `each` from a set, so that one wrong set cannot fill the shortlist."""
        taken: dict[int, int] = defaultdict(int)
        for place in places:
            reply, its_set = self._section.replies[place], self._section.set_of[place]
            if taken[its_set] < each and accepts(reply):
                taken[its_set] += 1
                yield reply

    def shortlist(self, accepts: Callable[[str], bool], size: int, broad: int) -> list[str]:
        """The likeliest replies, and then some that suit at least the form of the message."""
        found = list(islice(self._accepted(self._best, accepts, 2), size))
        kind, count = (Kind.BROAD, broad) if len(self.turns) == 1 else (Kind.MOVE, 2 * broad)
        if len(sets := self._section.sets_of[kind]):
            places, _ = self._replies_of(sets[_largest(self._near[sets], _BROAD_SETS)])
            found += islice(self._accepted(places, accepts, 1), count)
        return list(dict.fromkeys(found))

    def place_of(self, reply: str) -> int | None:
        """Where it stands in the bank; of several places, the one whose set is nearest."""
        places = self._section.places.get(reply, ())
        return max(places, key=lambda place: self._near[self._section.set_of[place]], default=None)

    def at(self, place: int) -> tuple[Kind, Floats, float]:
        """The kind, the vector and the prior of the reply there."""
        section = self._section
        kind = Kind(section.kinds[section.set_of[place]])
        return kind, section.reply_vectors[place], float(section.log_priors[place])

    def _rarities(self, found: Iterable[str]) -> list[float]:
        rarity = self._section.rarity
        return [0.0, *(rarity.get(term, 1.0) for term in found)]

    def _share(self, part: frozenset[str], whole: frozenset[str]) -> float:
        return sum(self._rarities(part & whole)) / (sum(self._rarities(whole)) + 0.1)

    def match(self, reply: str, vector: Floats, place: int | None) -> Match:
        said, (fit, fit_alone) = terms(reply), self._vectors @ vector
        echo, new = self._rarities(said & self._heard), self._rarities(said - self._heard)
        match = Match(fit, fit_alone, vector @ self._consensus, max(echo), max(new), sum(new))
        if place is None:
            return match
        section, its_set = self._section, self._section.set_of[place]
        start, stop = section.context_starts[its_set : its_set + 2]
        whole, alone = self._similarities[:, start:stop]
        nearest = [stored_terms(section.messages[start + n]) for n in np.argsort(-whole)[:6]]
        return match._replace(
            near=whole.max(),
            near_alone=alone.max(),
            near_mean=whole.mean(),
            overlap=self._share(nearest[0], self._asked),
            overlap_back=self._share(self._asked, nearest[0]),
            coverage=self._share(frozenset().union(*nearest), self._asked),
            assumed=max(self._rarities(set(section.borrowed[its_set].split()) - self._heard)),
        )


def _largest(scores: Floats, count: int) -> NDArray[np.intp]:
    return np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
