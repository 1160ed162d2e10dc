"""The bank of a model that someone trained: the lines that it may say. Free of torch."""

import json
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from engine.text.language import language_of

Floats = NDArray[np.float32]
FORMS = ("yes_no", "open", "request", "remark")
"""Of a message: two kinds of question, an order or a proposal, and anything else."""


class Origin(IntEnum):
    REPLY = 0
    """A whole reply of the corpus."""
    SENTENCE = 1
    """A whole sentence of a longer one, which names nothing in particular."""
    NEUTRAL = 2
    """One of ours, in the corpus's manner."""


@dataclass(frozen=True)
class VoiceBank:
    """A row for each line. A line that answered several messages has several."""

    lines: list[str]
    origins: NDArray[np.int32]
    context_vectors: Floats  # [N, 2, D]: what it answered, whole and the last turn alone; or zeros
    reply_vectors: Floats  # [N, D]
    all_purpose: Floats  # [N, FORMS]: how like it is to a line that suits any message of that form
    typical: Floats  # [N]: how far its words mark the speaker, from -1 to 1
    rarity: dict[str, float]
    """Of the lines' terms, from 0 to 1. A term that the speaker uses all the time is not rare."""
    ranker: dict[str, float]
    """A weight for each of a candidate's features."""
    encoder_sha256: str
    """Of the weights that made the vectors."""

    def __post_init__(self) -> None:
        rows, width = len(self.lines), self.reply_vectors.shape[-1]
        arrays = (self.origins, self.context_vectors, self.reply_vectors, self.all_purpose)
        shapes = [(rows,), (rows, 2, width), (rows, width), (rows, len(FORMS)), (rows,)]
        if [array.shape for array in (*arrays, self.typical)] != shapes:
            raise ValueError("not a bank")

    @cached_property
    def languages(self) -> NDArray[np.str_]:
        """Each line's; empty for one of emoji or numbers."""
        return np.array([language_of(line) or "" for line in self.lines])

    @property
    def replies(self) -> list[str]:
        """The lines that are whole replies of the corpus."""
        return [self.lines[row] for row in np.flatnonzero(self.origins == Origin.REPLY)]

    def serialize(self) -> bytes:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {
            name: np.ascontiguousarray(x, np.float16 if x.dtype.kind == "f" else np.int32)
            for name, x in parts.items()
            if isinstance(x, np.ndarray)
        }
        texts = json.dumps({name: parts[name] for name in parts if name not in arrays}).encode()
        return safetensors.numpy.save({**arrays, "texts": np.frombuffer(texts, np.uint8)})

    @classmethod
    def parse(cls, serialized: bytes) -> "VoiceBank":
        """Raises KeyError, TypeError, ValueError or safetensors' own error, unless it is one."""
        arrays = safetensors.numpy.load(serialized)
        parts: dict[str, Any] = json.loads(arrays.pop("texts").tobytes())
        for name, x in arrays.items():
            parts[name] = x.astype(np.float32) if x.dtype == np.float16 else x
        return cls(**parts)
