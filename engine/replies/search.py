"""Finds the replies of a bank that may suit a context, and measures how well. Free of torch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.checkpoints.bank import Floats, Kind, Section, members
from engine.text.language import words

_NEAREST_SETS, _BROAD_SETS, _MOST_PLACES = 48, 12, 64
_FIT_WEIGHT = 0.7
_KIND_BONUS = np.array([0, -0.05, 0.08, 0.08, 0, -0.1], np.float32)  # groups' replies assume less
_WITHOUT_HISTORY = 0.08  # what a match loses, if it holds only for the last turn read alone
_STEM = 5


def terms(text: str) -> frozenset[str]:
    """The starts of English words; Chinese characters, alone and in pairs."""
    found = [word[:_STEM] for word in words(text)]
    if text.isascii():
        return frozenset(found)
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
    return [Search(section, *row) for row in zip(contexts, vectors, strict=True)]


class Search:
    """One context's view of a bank."""

    def __init__(self, section: Section, turns: Sequence[str], vectors: Floats) -> None:
        self.turns, self._section, self._vectors = turns, section, vectors
        self._asked = terms(turns[-1])
        self._heard = self._asked.union(*map(terms, turns[:-1]))
        self._asked_weight = self._weight(self._asked) + 0.1
        self._of_set: dict[int, tuple[float, ...]] = {}
        nearby = map(section.context_index.nearby, vectors[: 1 + (len(turns) > 1)])
        rows = np.sort(np.concatenate(list(nearby)))
        similarities, sets = self._similarities(rows), section.set_of_context[rows]
        starts = np.flatnonzero(np.diff(sets, prepend=-1))
        self.nearest: tuple[float, ...] = tuple(similarities.max(1).tolist())
        self._best, scores, replies = self._replies_of(
            sets[starts], similarities, starts, _NEAREST_SETS
        )
        weights = np.exp(10 * (scores - scores[0]))
        self._consensus = weights @ replies / weights.sum()

    def _similarities(self, rows: NDArray[np.intp] | slice) -> Floats:
        """[2, rows]."""
        return self._vectors @ self._section.context_vectors[rows].T

    def _nearness(self, sets: NDArray[Any], similarities: Floats, starts: NDArray[Any]) -> Floats:
        whole, alone = similarities
        either = np.maximum(whole, alone - _WITHOUT_HISTORY) if len(self.turns) > 1 else whole
        near: Floats = np.maximum.reduceat(either, starts) + _KIND_BONUS[self._section.kinds[sets]]
        return near

    def _replies_of(
        self, sets: NDArray[Any], similarities: Floats, starts: NDArray[np.intp], count: int
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        """Of the `count` nearest among those sets, the best first, with scores and vectors."""
        near = self._nearness(sets, similarities, starts)
        nearest = np.sort(np.argpartition(-near, min(count, len(near)) - 1)[:count])
        places, firsts = members(self._section.reply_starts, sets[nearest])
        vectors, sizes = self._section.reply_vectors[places], np.diff(firsts, append=len(places))
        scores = near[nearest].repeat(sizes) + _FIT_WEIGHT * (vectors @ self._vectors[0])
        order = np.argsort(-scores, kind="stable")
        return places[order], scores[order], vectors[order]

    def _accepted(
        self, places: NDArray[np.intp], accepts: Callable[[str], bool], each: int
    ) -> Iterator[str]:
        """At most `each` from a set, so that one wrong set cannot fill the shortlist."""
        taken: dict[int, int] = defaultdict(int)
        sets = self._section.set_of[places].tolist()
        for place, its_set in zip(places.tolist(), sets, strict=True):
            if taken[its_set] < each and accepts(reply := self._section.replies[place]):
                taken[its_set] += 1
                yield reply

    def shortlist(self, accepts: Callable[[str], bool], size: int, broad: int) -> list[str]:
        """The likeliest replies, and then some that suit at least the form of the message."""
        found, first = (
            list(islice(self._accepted(self._best, accepts, 2), size)),
            not self.turns[1:],
        )
        sets, vectors, starts = self._section.broad if first else self._section.moves
        if len(sets):
            places, *_ = self._replies_of(sets, (vectors @ self._vectors.T).T, starts, _BROAD_SETS)
            found += islice(self._accepted(places, accepts, 1), broad if first else 2 * broad)
        return list(dict.fromkeys(found))

    def place_of(self, reply: str) -> int | None:
        """Where it stands in the bank; of several places, the one whose set is nearest."""
        places = self._section.reply_index.places(reply)
        if len(places) < 2:
            return places[0] if places else None
        if len(places) > _MOST_PLACES:  # a stock reply of a large corpus, such as "ok"
            places = np.intersect1d(places, self._best).tolist() or places[:_MOST_PLACES]
        sets = self._section.set_of[places]
        rows, starts = members(self._section.context_starts, sets)
        return places[self._nearness(sets, self._similarities(rows), starts).argmax()]

    def at(self, place: int) -> tuple[Kind, Floats, float]:
        """The kind, the vector and the prior of the reply there."""
        section = self._section
        kind = Kind(section.kinds.item(section.set_of.item(place)))
        return kind, section.reply_vectors[place], section.log_priors.item(place)

    def _rarities(self, found: Iterable[str]) -> list[float]:
        return [0.0, *map(self._section.rarity.get, found, repeat(1.0))]

    def _weight(self, found: Iterable[str]) -> float:
        return sum(self._rarities(found))

    def _set_match(self, its_set: int) -> tuple[float, ...]:
        """The fields of `Match` from `near` on."""
        section, asked = self._section, self._asked
        start, stop = section.context_starts[its_set : its_set + 2].tolist()
        whole, alone = self._similarities(slice(start, stop)).tolist()
        order = sorted(range(stop - start), key=whole.__getitem__, reverse=True)
        nearest = [stored_terms(section.messages[start + n]) for n in order[:6]]
        shared = self._weight(nearest[0] & asked)
        return (
            max(whole),
            max(alone),
            sum(whole) / len(whole),
            shared / self._asked_weight,
            shared / (self._weight(nearest[0]) + 0.1),
            self._weight(asked - asked.difference(*nearest)) / self._asked_weight,
            max(self._rarities(set(section.borrowed[its_set].split()) - self._heard)),
        )

    def match(self, reply: str, vector: Floats, place: int | None) -> Match:
        said = terms(reply) if place is None else stored_terms(reply)
        fits = (self._vectors @ vector).tolist()
        echo, new = self._rarities(said & self._heard), self._rarities(said - self._heard)
        own = *fits, float(vector @ self._consensus), max(echo), max(new), sum(new)
        if place is None:
            return Match(*own)
        if (its_set := self._section.set_of.item(place)) not in self._of_set:
            self._of_set[its_set] = self._set_match(its_set)
        return Match(*own, *self._of_set[its_set])
