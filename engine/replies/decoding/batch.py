"""The shapes of a batch that is being decoded."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.model.attention import Seating
from engine.model.seq2seq import pad
from engine.text.tokenizer import NO_CONTEXT, PAD

Sources = Sequence[Sequence[int]]
Indexes = NDArray[np.intp]
SHORTEST_SOURCE = 16


def bucket(size: int) -> int:
    """The next power of two."""
    return 1 << (size - 1).bit_length()


def padded(sources: Sources, fixed_shapes: bool) -> Tensor:
    """[B, S]. For graphs, both are rounded up, with blank contexts at the end."""
    if not fixed_shapes:
        return pad(sources)
    batch = pad([*sources, *[NO_CONTEXT] * (bucket(len(sources)) - len(sources))])
    length = batch.shape[1]
    return functional.pad(batch, (0, max(SHORTEST_SOURCE, bucket(length)) - length), value=PAD)


def seat(owners: Indexes, contexts: int, seats_each: int, device: torch.device) -> Seating | None:
    """For rows whose contexts are `owners`, in rising order; more seats are added if need be."""
    rows = np.arange(len(owners))
    places = rows - owners.searchsorted(owners)
    seats_each = max(seats_each, places.max() + 1)
    if len(rows) == contexts * seats_each:
        return None
    seats, seated = owners * seats_each + places, np.zeros(contexts * seats_each, np.intp)
    seated[seats] = rows
    return Seating(torch.from_numpy(seated).to(device), torch.from_numpy(seats).to(device))
