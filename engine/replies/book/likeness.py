"""Measures how alike a text and an entry are: as wholes, and piece by piece.

Each piece is paired with its nearest in the other text, as in BERTScore (Zhang et al. 2020).
"""

from collections.abc import Sequence

import numpy as np

from engine.backends.base import Floats
from engine.replies.book.meaning import Tokens, unit

_RARE = 8.0  # about the rarity of a piece that no message holds


def _pairs(said: Tokens, other: Tokens) -> Floats:
    """[2, said's pieces, the other's]: how near each two are, and whether they are the same."""
    return np.array([said.vectors @ other.vectors.T, said.ids[:, None] == other.ids], np.float32)


def _found(best: Floats, tokens: Tokens) -> Floats:
    """How much of a text has a counterpart. Rare pieces count for more."""
    weights = tokens.rarity**2
    found: Floats = best @ weights / weights.sum()
    return found


def _lacking(best: Floats, tokens: Tokens) -> Floats:
    """One telling word with no counterpart, such as "wine" for "food", marks a near miss."""
    lacking: Floats = ((1 - best) * tokens.rarity).max(1) / _RARE
    return lacking


def likeness(vector: Floats, said: Tokens, questions: Sequence[Tokens], answer: Tokens) -> Floats:
    """`vector` is the text's. The features start with the cosine to the questions."""
    wholes = [question.whole for question in questions]
    cosine = max(whole @ vector for whole in (*wholes, unit(np.sum(wholes, 0))))
    pairs = [_pairs(said, question) for question in questions]
    in_questions, in_answer = np.concatenate(pairs, 2).max(2), _pairs(said, answer).max(2)
    in_entry = np.maximum(in_questions, in_answer)
    in_text = [(each.max(1), question) for each, question in zip(pairs, questions, strict=True)]
    return np.concatenate(
        [
            [cosine, answer.whole @ vector],
            *(_found(best, said) for best in (in_questions, in_answer, in_entry)),
            _lacking(in_entry, said),
            np.max([_found(*each) for each in in_text], 0),
            np.min([_lacking(*each) for each in in_text], 0),
        ],
        dtype=np.float32,
    )
