"""Reads texts with the starter's encoder and the book's head, whichever checkpoint is answering."""

import re
import threading
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple, get_args

import numpy as np
from cachetools import TTLCache

from engine.backends.base import Floats
from engine.backends.hardware import Device
from engine.backends.loaded import LoadedModel, loaded_starter
from engine.model.config import Precision
from engine.replies.heads import starter_head
from engine.text.language import HAN

HEAD = "book"
Ask = Literal["chat", "fact", "identity", "bot_name", "own_name"]
"""What a message is after: small talk, a fact, what the bot is, its name, or the person's."""
ASKS: tuple[Ask, ...] = get_args(Ask)
TERM_SLOTS = 2**14
_RUN = re.compile(rf"([{HAN}]+)|((?:(?![{HAN}])[^\W_])+)")


class Meaning(NamedTuple):
    vector: Floats
    chances: Floats
    """Of each of ASKS."""

    @property
    def ask(self) -> Ask:
        return ASKS[int(self.chances.argmax())]

    @property
    def fact(self) -> float:
        return float(self.chances[ASKS.index("fact")])


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)
    return scaled


def term_slot(term: str) -> int:
    return zlib.crc32(term.encode()) % TERM_SLOTS


class Meanings:
    """Safe to share between threads. It keeps recent meanings by their text's hash."""

    def __init__(self, starter: LoadedModel, head: Mapping[str, Floats]) -> None:
        self._backend, self._tokenizer = starter.backend, starter.checkpoint.turn_tokenizer
        self.head, self.encoder = head, starter.checkpoint.manifest.weights_sha256
        self._kept: TTLCache[int, Meaning] = TTLCache(4096, 3600)
        self._lock = threading.Lock()

    def means(self, texts: Sequence[str]) -> Floats:
        return self._backend.turn_means(list(map(self._tokenizer.encode_turn, texts)))

    def centred(self, means: Floats) -> Floats:
        """Unit vectors, less what all questions have in common."""
        return unit(means - self.head["centre"])

    def of(self, vectors: Floats) -> list[Meaning]:
        logits = vectors @ self.head["asks"] + self.head["asks_bias"]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return list(map(Meaning, map(np.copy, vectors), odds / odds.sum(1, keepdims=True)))

    def read(self, texts: Sequence[str]) -> list[Meaning]:
        with self._lock:
            found = {text: kept for text in texts if (kept := self._kept.get(hash(text)))}
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            found.update(zip(new, self.of(self.centred(self.means(new))), strict=True))
            with self._lock:
                self._kept.update((hash(text), found[text]) for text in new)
        return [found[text] for text in texts]

    def __getitem__(self, text: str) -> Meaning:
        return self.read([text])[0]

    def terms(self, text: str) -> set[str]:
        """Every four letters of a word, and every one or two Chinese characters, Simplified."""
        found: set[str] = set()
        for chinese, word in _RUN.findall(self._tokenizer.reading.normalize(text)):
            run, size = (chinese, 2) if chinese else (f" {word} ", 4)
            found.update(chinese, (run[i : i + size] for i in range(max(1, len(run) - size + 1))))
        return found

    def weighed_terms(self, text: str) -> dict[str, float]:
        """A term weighs more the rarer it is in questions at large."""
        terms = sorted(self.terms(text))
        weights = self.head["rarity"][list(map(term_slot, terms))] ** 2
        return dict(zip(terms, weights.tolist(), strict=True))


@cache
def starter_meanings(device: Device, precision: Precision) -> Meanings:
    return Meanings(loaded_starter(device, precision), starter_head(HEAD))
