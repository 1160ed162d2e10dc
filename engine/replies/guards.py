"""What the bot must not say. Free of torch."""

import itertools
import random
import re
from collections.abc import Sequence

from engine.text.blocklist import Blocklist
from engine.text.language import Language, language_of, words

_SAME_SHARE = 0.7  # of two texts' word pairs; from here on they say the same thing
_STUTTER = re.compile(r"(\D{1,8}?)\1{7,}", re.DOTALL)
# Control characters but for tab and line feed; surrogates; private use; the replacement character.
_BROKEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\uf8ff\U000f0000-\U0010ffff\ufffd]")


def is_broken(text: str) -> bool:
    """Empty, or holding a control character or bytes that form no character."""
    return not text.strip() or bool(_BROKEN.search(text))


def loops(text: str) -> bool:
    """Whether a fragment comes round again and again. A laugh or a doubled word is no loop."""
    said = words(text)
    triples = list(zip(said, said[1:], said[2:], strict=False))
    repeats = len(triples) - len(set(triples))
    return (repeats >= 2 and repeats >= 0.2 * len(said) and len(said) > 5) or bool(
        _STUTTER.search(text)
    )


def _word_pairs(text: str) -> frozenset[tuple[str, str]]:
    said = ["", *(words(text) or [text.strip()]), ""]
    return frozenset(itertools.pairwise(said))


class Guard:
    """Judges the candidates for one chat's next reply."""

    def __init__(self, said: Sequence[str], language: Language | None, blocklist: Blocklist):
        """`said` is what it must not say again, and `language` the one to insist on."""
        self._language, self._blocklist = language, blocklist
        self._said = [_word_pairs(text) for text in set(said)]

    def _repeats(self, text: str) -> bool:
        pairs = _word_pairs(text)
        return any(2 * len(pairs & s) >= _SAME_SHARE * (len(pairs) + len(s)) for s in self._said)

    def accepts(self, text: str) -> bool:
        return not (
            is_broken(text)
            or (self._language and language_of(text) not in (self._language, None))
            or loops(text)
            or self._repeats(text)
            or self._blocklist.blocks(text)
        )


def least_lately(lines: Sequence[str], said: Sequence[str], seed: int | None) -> str:
    """The line that the chat has heard least lately."""
    last_heard = {text: index for index, text in enumerate(said)}
    shuffled = random.Random(seed).sample(lines, len(lines))
    return min(shuffled, key=lambda line: last_heard.get(line, -1))
