"""How varied a set of replies is."""

import itertools
from collections import Counter
from collections.abc import Sequence

from engine.text.language import words


def normal(reply: str) -> str:
    return " ".join(words(reply)) or reply


def distinct_2(replies: Sequence[str]) -> float:
    """The share of word pairs that are different (Li et al. 2016)."""
    pairs = [pair for said in map(words, replies) for pair in itertools.pairwise(said)]
    return len(set(pairs)) / max(1, len(pairs))


def top_share(replies: Sequence[str], top: int) -> float:
    """The share that the `top` commonest replies make up."""
    return sum(n for _, n in Counter(map(normal, replies)).most_common(top)) / len(replies)
