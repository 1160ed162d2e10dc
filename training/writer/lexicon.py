"""Gives each of a writer's words a vector that suits cosine similarity."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from training.vectors import Vectors


def unit_vectors(words: Sequence[str], source: Vectors) -> tuple[Tensor, int]:
    """A row for each word, and how many of them came from `source`.

    The rest, such as the paragraph break, are random: nearly orthogonal to all others, and so
    easy to predict, though like no other word.
    """
    rows = {word: row for row, word in enumerate(source.words)}
    found = [place for place, word in enumerate(words) if word in rows]
    known = torch.from_numpy(source.matrix[[rows[words[place]] for place in found]])
    matrix = torch.randn(len(words), source.matrix.shape[1])
    # word2vec's vectors share a direction, which makes all their cosines alike.
    known = normalize(known)
    matrix[found] = known - known.mean(0) if len(found) > 1 else known
    return normalize(matrix), len(found)
