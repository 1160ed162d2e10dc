"""A checkpoint's bank: whole replies, the vectors of the contexts that they answer, and a ranker.

Free of torch. Contexts and replies come in sets: each reply of a set suits each of its contexts.
"""

import json
import lzma
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from engine.checkpoints.compact import Floats as Floats
from engine.checkpoints.compact import Texts, Vectors
from engine.text.language import Language

_MOST_BYTES = 2**30  # of one part, unpacked
_TEXTS, _VECTORS = ("borrowed", "messages", "replies"), ("context_vectors", "reply_vectors")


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


class SetsOfKind(NamedTuple):
    sets: NDArray[np.intp]
    vectors: Floats
    """Of all their contexts."""
    starts: NDArray[np.intp]


@dataclass(frozen=True)
class Section:
    """One language's part of a bank. Its texts and vectors are compact once it has been stored."""

    kinds: NDArray[np.int32]
    context_starts: NDArray[np.int32]  # [sets + 1]
    reply_starts: NDArray[np.int32]  # [sets + 1]
    borrowed: Sequence[str]
    """For each set, the terms that its reply took from its conversation, and so assumes."""
    context_vectors: Floats | Vectors
    messages: Sequence[str]
    """Each context's last turn."""
    reply_vectors: Floats | Vectors
    replies: Sequence[str]
    log_priors: Floats
    """The decoder's log p(reply), with no context."""
    rarity: dict[str, float]
    """Of the commoner terms, from 0 to 1."""

    @cached_property
    def set_of(self) -> NDArray[np.int32]:
        """Each reply's set."""
        return np.arange(len(self.kinds), dtype=np.int32).repeat(np.diff(self.reply_starts))

    @cached_property
    def set_of_context(self) -> NDArray[np.int32]:
        return np.arange(len(self.kinds), dtype=np.int32).repeat(np.diff(self.context_starts))

    @cached_property
    def context_index(self) -> Vectors:
        return Vectors.of(self.context_vectors)

    @cached_property
    def reply_index(self) -> Texts:
        return Texts.of(self.replies)

    @cached_property
    def broad(self) -> SetsOfKind:
        return self._of_kind(Kind.BROAD)

    @cached_property
    def moves(self) -> SetsOfKind:
        return self._of_kind(Kind.MOVE)

    def _of_kind(self, kind: Kind) -> SetsOfKind:
        sets = np.flatnonzero(self.kinds == kind)
        rows, starts = members(self.context_starts, sets)
        return SetsOfKind(sets, self.context_vectors[rows], starts)


def members(
    starts: NDArray[np.int32], sets: NDArray[Any]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places of those sets' contexts or replies, and where among them each set begins."""
    sizes = starts[sets + 1] - starts[sets]
    firsts = sizes.cumsum(dtype=np.intp) - sizes
    return np.arange(sizes.sum()) + (starts[sets] - firsts).repeat(sizes), firsts


@dataclass(frozen=True)
class Bank:
    sections: Mapping[Language, Section]
    ranker: Mapping[str, Floats]

    def serialize(self) -> bytes:
        parts: dict[str, Mapping[str, NDArray[Any]]] = {"ranker": self.ranker}
        parts.update((language, _stored(each)) for language, each in self.sections.items())
        return safetensors.numpy.save(
            {f"{part}.{name}": x for part, arrays in parts.items() for name, x in arrays.items()}
        )

    @classmethod
    def parse(cls, serialized: bytes) -> "Bank":
        """Raises ValueError, or safetensors' own error, unless it is a bank."""
        arrays = safetensors.numpy.load(serialized)
        try:
            # Format 2 has every section's texts in one JSON object, and its arrays as they are.
            texts = json.loads(_unpacked(arrays.pop("texts"))) if "texts" in arrays else {}
            parts: dict[Any, dict[str, Any]] = {"ranker": {}, **texts}
            for key in sorted(arrays):
                part, name = key.split(".")
                parts.setdefault(part, {})[name] = arrays.pop(key)
            ranker, read = parts.pop("ranker"), _from_format_2 if texts else _from_stored
            with ThreadPoolExecutor() as threads:  # unpacking is much of the time to a first reply
                sections = threads.map(read, parts.values())
                return cls(dict(zip(parts, sections, strict=True)), ranker)
        except (lzma.LZMAError, zlib.error, KeyError, TypeError) as error:
            raise ValueError("not a bank") from error


def _unpacked(array: NDArray[Any]) -> bytes:
    return lzma.LZMADecompressor().decompress(array.tobytes(), _MOST_BYTES)


def _stored(section: Section) -> dict[str, NDArray[Any]]:
    sets = [section.kinds, np.diff(section.context_starts), np.diff(section.reply_starts)]
    plain = {
        "sets": np.concatenate(sets).astype("<i4").tobytes(),
        "rarity": json.dumps(section.rarity, ensure_ascii=False, separators=(",", ":")).encode(),
        **{name: Texts.of(getattr(section, name)).joined for name in _TEXTS},
    }
    packed = {name: lzma.compress(content) for name, content in plain.items()}
    for name in _VECTORS:  # zlib, because lzma would take ten times as long to open them
        packed[name] = zlib.compress(Vectors.of(getattr(section, name)).packed.tobytes())
    arrays = {name: np.frombuffer(content, np.uint8) for name, content in packed.items()}
    return {**arrays, "log_priors": section.log_priors}


def _from_stored(arrays: dict[str, Any]) -> Section:
    kinds, *sizes = np.frombuffer(_unpacked(arrays["sets"]), "<i4").reshape(3, -1)
    starts = [np.insert(each.cumsum(dtype=np.int32), 0, 0) for each in sizes]
    fields: dict[str, Any] = {name: Texts(_unpacked(arrays[name])) for name in _TEXTS}
    for name, each in zip(_VECTORS, starts, strict=True):
        content = zlib.decompressobj().decompress(arrays[name], _MOST_BYTES)
        fields[name] = Vectors(np.frombuffer(content, np.uint8).reshape(each[-1], -1))
    rarity = json.loads(_unpacked(arrays["rarity"]))
    fields["context_starts"], fields["reply_starts"] = starts
    return Section(kinds, **fields, log_priors=arrays["log_priors"], rarity=rarity)


def _from_format_2(fields: dict[str, Any]) -> Section:
    compact: dict[str, Any] = {name: Texts.of(fields[name]) for name in _TEXTS}
    compact |= {name: Vectors(fields[name]) for name in _VECTORS}
    return Section(**fields | compact)
