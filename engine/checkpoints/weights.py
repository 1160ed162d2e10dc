"""A checkpoint's weights as numpy arrays. A matrix is float32, or int8 with a scale a row."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]
SCALE = ":scale"
"""Follows the name of a matrix in int8, to name its scales: [rows, 1]."""
STEPS = 127


def names_of(weights: Weights) -> list[str]:
    return [name for name in weights if not name.endswith(SCALE)]


def in_float32(weights: Weights, name: str) -> NDArray[np.float32]:
    weight = weights[name]
    if weight.dtype == np.int8:
        weight = weight * np.broadcast_to(weights[name + SCALE], weight.shape)
    return weight.astype(np.float32, copy=False)


def round_rows(
    matrix: NDArray[np.float32], steps: int = STEPS
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """As integers within ±`steps`, and each row's scale, [rows, 1]."""
    scale = np.abs(matrix).max(1, keepdims=True).clip(1e-12) / np.float32(steps)
    return (matrix / scale).round().astype(np.int8), scale


def quantize(weights: Weights, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """With each matrix among `names` in int8: a quarter of the size."""
    packed = dict(weights)
    for name in names:
        if weights[name].ndim == 2 and weights[name].dtype != np.int8:
            packed[name], packed[name + SCALE] = round_rows(in_float32(weights, name))
    return packed
