"""How varied a set of replies is."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from engine.text.language import words

_DULL = re.compile(
    r"\b(do not|don't|dont) (really |even )?(know|understand)\b|\bnot (really |too |so )?sure\b"
    r"|\bno (idea|clue)\b|\bdunno\b|\bidk\b|\bwhat do you mean\b"
    r"|不 (太 |大 )?(知 道|清 楚|了 解|明 白|懂|确 定)|什 么 意 思"
)


def normal(reply: str) -> str:
    return " ".join(words(reply)) or reply


def distinct_2(replies: Sequence[str]) -> float:
    """The share of word pairs that are different (Li et al. 2016)."""
    pairs = [pair for said in map(words, replies) for pair in itertools.pairwise(said)]
    return len(set(pairs)) / max(1, len(pairs))


def top_share(replies: Sequence[str], top: int) -> float:
    """The share that the `top` commonest replies make up."""
    return sum(n for _, n in Counter(map(normal, replies)).most_common(top)) / len(replies)


def is_dull(reply: str) -> bool:
    """Whether it holds "I don't know" or one of its kin."""
    return _DULL.search(normal(reply)) is not None
