"""A checkpoint's bank: whole replies, the vectors of the contexts that they answer, and a ranker.

Free of torch. Contexts and replies come in sets: each reply of a set suits each of its contexts.
"""

import json
import lzma
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from engine.text.language import Language

Floats = NDArray[np.float32]
_TEXT_BYTES = 2**28
_STEP = 0.335  # of a standard deviation: the best spacing of 16 levels for a normal distribution


class Kind(IntEnum):
    """Where a set is from."""

    OPENING = 0
    """A conversation's first exchange."""
    LATER = 1
    GROUP = 2
    FOLLOW_UP = 3
    BROAD = 4
    """A group of messages with one form and any subject."""
    MOVE = 5
    """The same for answers to the bot."""


@dataclass(frozen=True)
class Section:
    """One language's part of a bank."""

    kinds: NDArray[np.int32]
    context_starts: NDArray[np.int32]  # [sets + 1]
    reply_starts: NDArray[np.int32]  # [sets + 1]
    borrowed: list[str]
    """For each set, the terms that its reply took from its conversation, and so assumes."""
    context_vectors: Floats
    messages: list[str]
    """Each context's last turn."""
    reply_vectors: Floats
    replies: list[str]
    log_priors: Floats
    """The decoder's log p(reply), with no context."""
    rarity: dict[str, float]
    """Of the commoner terms, from 0 to 1."""

    @cached_property
    def set_of(self) -> NDArray[np.intp]:
        """Each reply's set."""
        return np.repeat(np.arange(len(self.kinds)), np.diff(self.reply_starts))

    @cached_property
    def sets_of(self) -> dict[Kind, NDArray[np.intp]]:
        return {kind: np.flatnonzero(self.kinds == kind) for kind in Kind}

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Where each text stands among the replies."""
        found: dict[str, list[int]] = {}
        for place, reply in enumerate(self.replies):
            found.setdefault(reply, []).append(place)
        return found


@dataclass(frozen=True)
class Bank:
    sections: Mapping[Language, Section]
    ranker: Mapping[str, Floats]

    def serialize(self) -> bytes:
        arrays: dict[str, Any] = {f"ranker.{name}": x for name, x in self.ranker.items()}
        texts: dict[str, dict[str, Any]] = {language: {} for language in self.sections}
        for language, section in self.sections.items():
            for name, value in ((f.name, getattr(section, f.name)) for f in fields(section)):
                if isinstance(value, np.ndarray):
                    arrays[f"{language}.{name}"] = _to_4_bits(value) if value.ndim == 2 else value
                else:
                    texts[language][name] = value
        packed = lzma.compress(json.dumps(texts, ensure_ascii=False).encode())
        return safetensors.numpy.save({**arrays, "texts": np.frombuffer(packed, np.uint8)})

    @classmethod
    def parse(cls, serialized: bytes) -> "Bank":
        """Raises ValueError, or safetensors' own error, unless it is a bank."""
        arrays = safetensors.numpy.load(serialized)
        try:
            texts = lzma.LZMADecompressor().decompress(arrays.pop("texts").tobytes(), _TEXT_BYTES)
            parts = {"ranker": {}, **json.loads(texts)}
            for key, array in arrays.items():
                part, name = key.split(".")
                parts[part][name] = _from_4_bits(array) if array.dtype == np.uint8 else array
            ranker = parts.pop("ranker")
            return cls({language: Section(**part) for language, part in parts.items()}, ranker)
        except (lzma.LZMAError, KeyError, TypeError) as error:
            raise ValueError("not a bank") from error


def _to_4_bits(vectors: Floats) -> NDArray[np.uint8]:
    """Unit vectors, two numbers to a byte. That moves a cosine by about 0.01."""
    levels = np.floor(vectors * vectors.shape[1] ** 0.5 / _STEP + 8).clip(0, 15).astype(np.uint8)
    low, high = np.split(levels, 2, axis=1)
    return np.asarray(low | high << 4)


def _from_4_bits(packed: NDArray[Any]) -> Floats:
    vectors: Floats = np.concatenate([packed & 15, packed >> 4], 1, dtype=np.float32)
    vectors -= 7.5
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors
