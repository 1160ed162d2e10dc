"""Small learned parts that read the starter's encoder, whichever checkpoint is answering."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from engine.backends.base import Floats
from engine.checkpoints.catalog import STARTER, Catalog


def save_head(folder: Path, name: str, arrays: Mapping[str, Floats]) -> None:
    halved = {key: np.ascontiguousarray(array, np.float16) for key, array in arrays.items()}
    (folder / f"{name}.safetensors").write_bytes(safetensors.numpy.save(halved))


def read_head(folder: Path, name: str) -> dict[str, Floats]:
    stored = Catalog(folder.parent).read(folder.name, f"{name}.safetensors", 2**22)
    return {key: array.astype(np.float32) for key, array in safetensors.numpy.load(stored).items()}


@cache
def starter_head(name: str) -> dict[str, Floats]:
    return read_head(Catalog(Path()).folder(STARTER), name)
