"""Arranges rows of ids as arrays. Free of torch."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from engine.text.tokenizer import PAD


def padded_ids(rows: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    """[B, longest], padded on the right."""
    lengths = np.fromiter(map(len, rows), np.intp)
    batch = np.full((len(rows), lengths.max()), PAD, dtype=np.int64)
    batch[np.arange(batch.shape[1]) < lengths[:, None]] = np.fromiter(chain(*rows), np.int64)
    return batch


def slots_for(
    owners: NDArray[np.intp], contexts: int, slots_each: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A `RowLayout` for rows whose contexts are `owners`, in rising order.

    More slots are added if need be.
    """
    rows = np.arange(len(owners))
    places = rows - owners.searchsorted(owners)
    slots_each = max(slots_each, places.max() + 1)
    slots, filled = owners * slots_each + places, np.zeros(contexts * slots_each, np.intp)
    filled[slots] = rows
    return filled, slots
