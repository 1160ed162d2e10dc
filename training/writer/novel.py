"""A novel as one stream of words, cut into parts to learn from, to tune on and to score."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from engine.errors import BackchatError
from engine.text.split import split_words

BREAK = "\n"
"""The word that ends a paragraph."""
_MIN_WORDS = 500
_HELD_OUT_SHARE, _HELD_OUT_WORDS = 0.05, 10_000


@dataclass(frozen=True)
class Novel:
    """Each part is contiguous, because overlapping windows would leak across a random split."""

    train: list[str]
    valid: list[str]
    test: list[str]

    @classmethod
    def of(cls, paragraphs: Iterable[str]) -> "Novel":
        words = [word for paragraph in paragraphs for word in (*split_words(paragraph), BREAK)]
        if len(words) < _MIN_WORDS:
            raise BackchatError(
                f"The novel has only {len(words)} words; give a text of at least {_MIN_WORDS}"
            )
        held = min(int(len(words) * _HELD_OUT_SHARE), _HELD_OUT_WORDS)
        return cls(words[: -2 * held], words[-2 * held : -held], words[-held:])

    def commonest(self, count: int) -> list[str]:
        """The training part's words, commonest first."""
        return [word for word, _ in Counter(self.train).most_common(count)]


def paragraphs_of(words: Iterable[str]) -> list[list[str]]:
    return [list(run) for is_break, run in groupby(words, BREAK.__eq__) if not is_break]
