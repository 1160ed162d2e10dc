"""The care head: one linear layer over a turn's mean state and over its words.

The encoder misses rare words that tell, and the words alone miss what is put indirectly. Together
they miss about half as much as the encoder does.
"""

import zlib
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from engine.backends.base import Floats
from engine.text.language import words
from engine.text.turns import Turn, TurnTokenizer

CARE_HEAD = "care"
BUCKETS = 2**15
_STEM = 5


def word_buckets(tokenizer: TurnTokenizer, turn: Turn) -> list[int]:
    """Of its words, their starts and their pairs, as the encoder's tokenizer folds them."""
    said = words(tokenizer.decode_context(turn))
    starts = (word[:_STEM] + "*" for word in said if len(word) > _STEM)
    terms = ("", *said, *starts, *map(" ".join, pairwise(said)))
    return list({zlib.crc32(term.encode()) % BUCKETS for term in terms})


def care_chances(
    head: Mapping[str, Floats], means: Floats, buckets: Sequence[Sequence[int]]
) -> Floats:
    """A row for each turn, with the fields of a `Reading`."""
    from_words = [head["words"][list(row)].sum(0) / len(row) ** 0.5 for row in buckets]
    logits = means @ head["means"] + head["bias"] + np.stack(from_words)
    subjects, flags = logits[:, :-2], logits[:, -2:]
    odds = np.exp(subjects - subjects.max(1, keepdims=True))
    shares = odds[:, 1:] / odds.sum(1, keepdims=True)
    return np.concatenate([shares, 0.5 + 0.5 * np.tanh(flags / 2)], 1, dtype=np.float32)
