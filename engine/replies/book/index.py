"""One set of entries, to be searched by wording and by meaning."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from engine.backends.base import Floats
from engine.replies.book.entry import Entry
from engine.text.language import fold

_PHRASINGS, _ANSWERS = 40, 6  # how many of the nearest are weighed further


def letters(text: str) -> str:
    """The text without case, spacing and punctuation, unless that is all it has."""
    folded = fold(text)
    # 1.5 is not 15.
    return "".join(re.findall(r"[^\W_]|(?<=\d)[.:/](?=\d)", folded)) or folded


class Index:
    """Safe to share between threads."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        # Punctuation is ignored unless it tells two questions apart, as with C++ and C#.
        self._as_written = {fold(e.question): e for e in entries}
        self._by_letters = {letters(e.question): e for e in reversed(entries)}
        self.phrasings: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            self.phrasings[entry.answer].append(entry.question)
        self._encoded: tuple[list[Entry], Floats] = [], np.zeros((0, 0), np.float32)

    def exact(self, text: str) -> Entry | None:
        """This very question, in any case, spacing and punctuation."""
        return self._as_written.get(fold(text)) or self._by_letters.get(letters(text))

    def set_vectors(self, vectors: Mapping[str, Floats]) -> None:
        """A question that has none is found only by `exact`."""
        known = [entry for entry in self.entries if entry.question in vectors]
        self._encoded = known, np.array([vectors[entry.question] for entry in known], np.float32)

    def nearest(self, vector: Floats) -> list[list[Entry]]:
        """For each of the nearest answers, its nearest phrasings, best first."""
        entries, vectors = self._encoded
        if not entries:
            return []
        distances = -(vectors @ vector)
        places = distances.argpartition(min(_PHRASINGS, len(entries)) - 1)[:_PHRASINGS]
        by_answer = defaultdict(list)
        for place in places[distances[places].argsort()]:
            by_answer[entries[place].answer].append(entries[place])
        return list(by_answer.values())[:_ANSWERS]
