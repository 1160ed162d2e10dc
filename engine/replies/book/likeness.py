"""Measures how alike a text and an entry are: as wholes, and piece by piece.

Each piece is paired with its nearest in the other text, as in BERTScore (Zhang et al. 2020).
"""

from collections.abc import Iterable, Sequence, Sized
from itertools import accumulate, chain

import numpy as np

from engine.backends.base import Floats
from engine.replies.book.meaning import Tokens, unit

_RARE = 8.0  # about the rarity of a piece that no message holds


def _starts(groups: Iterable[Sized]) -> list[int]:
    return [0, *accumulate(map(len, groups))][:-1]


def _scores(best: Floats, rarity: Floats, starts: Sequence[int]) -> Floats:
    """For each text, how much of it has a counterpart, and how much its worst piece lacks one.

    One telling word with none, such as "wine" for "food", marks a near miss.
    """
    weights = rarity**2
    found = np.add.reduceat(best * weights, starts, -1) / np.add.reduceat(weights, starts)
    lacking = np.maximum.reduceat((1 - best) * rarity, starts, -1) / _RARE
    return np.array([found, lacking], np.float32)


def likeness(
    vector: Floats, said: Tokens, questions: Sequence[Sequence[Tokens]], answers: Sequence[Tokens]
) -> Floats:
    """[entries, features]. `vector` is the text's, and each entry has one or more questions."""
    others, entries = [*chain(*questions), *answers], _starts(questions)
    ids, vectors, rarity = map(np.concatenate, list(zip(*others, strict=True))[:3])
    starts, asked = _starts(other.ids for other in others), slice(-len(answers))
    # How near each two pieces are, and whether they are the same: [2, the others', the text's].
    pairs = np.array([vectors @ said.vectors.T, ids[:, None] == said.ids], np.float32)

    in_each = np.maximum.reduceat(pairs, starts, 1)
    in_questions = np.maximum.reduceat(in_each[:, asked], entries, 1)
    in_answer = in_each[:, -len(answers) :]
    best = np.array([in_questions, in_answer, np.maximum(in_questions, in_answer)])
    found, lacking = _scores(best, said.rarity, [0])[..., 0]
    covered, left_out = _scores(pairs.max(2), rarity, starts)[..., asked]

    wholes = np.array([other.whole for other in others])
    pooled, cosines = unit(np.add.reduceat(wholes[asked], entries)), wholes @ vector
    features = [
        np.maximum(np.maximum.reduceat(cosines[asked], entries), pooled @ vector),
        cosines[-len(answers) :],
        *found,
        lacking[-1],
        np.maximum.reduceat(covered, entries, 1),
        np.minimum.reduceat(left_out, entries, 1),
    ]
    return np.vstack(features).T
