"""Finds the question that a message paraphrases.

BM25 picks the likeliest phrasings. Its scores depend on the book's size, so they cannot say whether
the best one is good enough; the weighted overlap with each phrasing decides that.
"""

import logging
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from engine.replies.book.entry import LONGEST_QUESTION, Entry
from engine.replies.book.terms import Bag, bag_of, has_chinese, letters
from engine.text.language import fold

_CANDIDATES = 30
_MANY_PHRASINGS = 20
# Chosen to keep wrong matches on the validation chat under 1%.
_EVIDENCE_NEEDED = {"en": 7.3, "zh": 7.9}
_NEARLY_SAME = 0.85


@dataclass(frozen=True, slots=True)
class _Candidate:
    similarity: float
    bag: Bag


def _similarity(a: Bag, b: Bag) -> float:
    """Dice's coefficient on the terms' weights."""
    shared = sum(min(a.weights[t], b.weights[t]) for t in a.weights.keys() & b.weights.keys())
    return 2 * shared / (a.total + b.total)


def _is_off_topic(message: Bag, known: set[str]) -> bool:
    """Whether too much of its subject is none of the `known` terms."""
    return message.weight(message.topic - known) > 0.18 * message.total


def _is_close(message: Bag, nearest: _Candidate, known: set[str]) -> bool:
    """Whether one phrasing is enough: the same subject, in much the same words."""
    asked = nearest.bag
    foreign, left_out = message.topic - known, asked.topic - message.topic
    if foreign and (left_out or _is_off_topic(message, known)):
        return False
    shared = asked.weight(asked.topic & message.topic)
    if left_out and asked.weight(left_out) >= shared:
        return False
    # The less subject matter two sentences share, the more their small words count.
    if shared > 1:
        return nearest.similarity >= 0.6
    if message.persons and asked.persons and message.persons != asked.persons:
        return False
    return nearest.similarity >= (0.72 if shared and message.asks <= asked.asks else _NEARLY_SAME)


def _evidence(message: Bag, candidates: list[_Candidate], known: set[str]) -> float:
    """How strongly many phrasings agree on a looser match, by a logistic regression's weights."""
    nearest = max(c.similarity for c in candidates)
    support = math.sqrt(sum(c.similarity for c in candidates) / _CANDIDATES)
    unknown = message.weight(message.weights.keys() - known)
    return 3.8 * nearest + 6.9 * support - 2.2 * unknown + 2.8 * math.log(message.total)


class _ScriptIndex:
    """The phrasings in one script."""

    def __init__(self, entries: Sequence[Entry], needed: float) -> None:
        import bm25s  # with numpy, too slow to load before it is needed

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets itself to DEBUG
        self._needed = needed
        self._phrasings = [(bag_of(entry.question), entry.answer) for entry in entries]
        self._counts = Counter(entry.answer for entry in entries)
        self._known: dict[str, set[str]] = defaultdict(set)
        for bag, answer in self._phrasings:
            self._known[answer].update(bag.weights)
        self._all_known = set[str]().union(*self._known.values())
        self._bm25 = bm25s.BM25()
        # A phrasing with no words, such as an emoji, gets one that no message has.
        terms = [list(bag.weights) or [" "] for bag, _ in self._phrasings]
        self._bm25.index(terms, show_progress=False)

    def _candidates(self, message: Bag) -> dict[str, list[_Candidate]]:
        scores = self._bm25.get_scores(list(message.weights))
        count = min(_CANDIDATES, len(scores))
        found = defaultdict(list)
        for place in sorted((-scores).argpartition(count - 1)[:count].tolist()):
            bag, answer = self._phrasings[place]
            if scores[place] > 0 and not message.contradicts(bag):
                found[answer].append(_Candidate(_similarity(message, bag), bag))
        return found

    def find(self, message: Bag, loosely: bool) -> str | None:
        if not loosely and _is_off_topic(message, self._all_known):  # as most chat does
            return None
        matches = {}
        for answer, candidates in self._candidates(message).items():
            known = self._known[answer]
            evidence = _evidence(message, candidates, known)
            close = [c.similarity for c in candidates if _is_close(message, c, known)]
            if loosely and self._counts[answer] >= _MANY_PHRASINGS:
                # Among many phrasings, a single one is often close by chance.
                matched = evidence >= self._needed or max(close, default=0) >= _NEARLY_SAME
            else:
                matched = bool(close)
            if matched:
                matches[answer] = evidence
        return max(matches, key=matches.__getitem__, default=None)


class Index:
    """Safe to share between threads. Each script's part is built when first asked for."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        # Punctuation is ignored unless it tells two questions apart, as with C++ and C#.
        self._as_written = {fold(e.question): e.answer for e in entries}
        self._by_letters = {letters(e.question): e.answer for e in reversed(entries)}
        self._parts: dict[bool, _ScriptIndex | None] = {}
        self._building = {True: threading.Lock(), False: threading.Lock()}

    def exact(self, text: str) -> str | None:
        """The answer to this very question, in any case, spacing and punctuation."""
        return self._as_written.get(fold(text)) or self._by_letters.get(letters(text))

    def similar(self, text: str, *, loosely: bool = True) -> str | None:
        """The answer to a paraphrase. `loosely` lets an answer's many phrasings add up."""
        if len(text) > LONGEST_QUESTION or not (part := self._part(has_chinese(text))):
            return None
        message = bag_of(text)
        return part.find(message, loosely) if message.weights else None

    def _part(self, chinese: bool) -> _ScriptIndex | None:
        with self._building[chinese]:
            if chinese not in self._parts:
                entries = [e for e in self._entries if has_chinese(e.question) == chinese]
                needed = _EVIDENCE_NEEDED["zh" if chinese else "en"]
                self._parts[chinese] = _ScriptIndex(entries, needed) if entries else None
            return self._parts[chinese]
