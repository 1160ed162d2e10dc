"""Gives each of a writer's words a vector that suits cosine similarity."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from training.data.vectors import Vectors


def unit_vectors(words: Sequence[str], source: Vectors) -> tuple[Tensor, int]:
    """A row for each word, and how many of them came from `source`.

    The rest, such as the paragraph break, are random: nearly orthogonal to all others, and so
    easy to predict, though like no other word.
    """
    found, known = source.look_up(words)
    # Whitened, because word2vec's vectors crowd into a few directions, where cosines are alike.
    left, _, right = torch.linalg.svd(normalize(torch.from_numpy(known)), full_matrices=False)
    matrix = torch.randn(len(words), source.matrix.shape[1])
    matrix[found] = left @ right
    return normalize(matrix), len(found)
