"""A checkpoint's weights as numpy arrays. A matrix is float32, or int8 with a scale a row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]
SCALE = ":scale"
"""Follows the name of a matrix in int8, to name its scales: [rows, 1]."""


def names_of(weights: Weights) -> list[str]:
    return [name for name in weights if not name.endswith(SCALE)]


def in_float32(weights: Weights, name: str) -> NDArray[np.float32]:
    weight = weights[name]
    if weight.dtype == np.int8:
        weight = weight * np.broadcast_to(weights[name + SCALE], weight.shape)
    return weight.astype(np.float32, copy=False)
