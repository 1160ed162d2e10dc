"""Reads texts with the starter's encoder and the book's head, whichever checkpoint is answering."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np
from cachetools import TTLCache
from numpy.typing import NDArray

from engine.backends.base import Floats
from engine.backends.hardware import Device
from engine.backends.loaded import LoadedModel, loaded_starter
from engine.model.config import Precision
from engine.replies.heads import starter_head

T = TypeVar("T")
HEAD = "book"
Ask = Literal["chat", "fact", "identity", "bot_name", "own_name"]
"""What a message is after: small talk, a fact, what the bot is, its name, or the person's."""
ASKS: tuple[Ask, ...] = get_args(Ask)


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


class Tokens(NamedTuple):
    """What each piece of a text means there."""

    ids: NDArray[np.intp]
    vectors: Floats
    rarity: Floats
    """In messages at large."""
    whole: Floats
    """The text's own vector."""


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)
    return scaled


class Meanings:
    """Safe to share between threads. It keeps recent meanings by their text's hash."""

    def __init__(self, starter: LoadedModel, head: Mapping[str, Floats]) -> None:
        self._backend, self._tokenizer = starter.backend, starter.checkpoint.turn_tokenizer
        self.head, self.encoder = head, starter.checkpoint.manifest.weights_sha256
        self._kept: TTLCache[int, Meaning] = TTLCache(4096, 3600)
        self._tokens: TTLCache[int, Tokens] = TTLCache(8192, 3600, getsizeof=lambda t: len(t.ids))
        self._lock = threading.Lock()

    def means(self, texts: Sequence[str]) -> Floats:
        return self._backend.turn_means(list(map(self._tokenizer.encode_turn, texts)))

    def centred(self, means: Floats) -> Floats:
        """Unit vectors, less what all questions share and what varies with mere wording."""
        centred, wording = means - self.head["centre"], self.head["wording"]
        return unit(centred - centred @ wording @ wording.T)

    def of(self, vectors: Floats) -> list[Meaning]:
        logits = vectors @ self.head["asks"] + self.head["asks_bias"]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return list(map(Meaning, map(np.copy, vectors), odds / odds.sum(1, keepdims=True)))

    def read(self, texts: Sequence[str]) -> list[Meaning]:
        return self._through(self._kept, texts, lambda new: self.of(self.centred(self.means(new))))

    def __getitem__(self, text: str) -> Meaning:
        return self.read([text])[0]

    def tokens(self, texts: Sequence[str]) -> list[Tokens]:
        return self._through(self._tokens, texts, self._new_tokens)

    def _new_tokens(self, texts: Sequence[str]) -> list[Tokens]:
        turns, found = list(map(self._tokenizer.encode_turn, texts)), []
        for turn, states in zip(turns, self._backend.turn_states(turns), strict=True):
            own = slice(1, max(2, len(turn) - 1))  # an empty text is left its end mark
            ids, whole = np.array(turn[own]), self.centred(states.mean(0))
            found.append(Tokens(ids, self.centred(states[own]), self.head["rarity"][ids], whole))
        return found

    def _through(
        self, kept: TTLCache[int, T], texts: Sequence[str], work: Callable[[list[str]], list[T]]
    ) -> list[T]:
        with self._lock:
            found = {text: known for text in texts if (known := kept.get(hash(text)))}
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            found.update(zip(new, work(new), strict=True))
            with self._lock:
                kept.update((hash(text), found[text]) for text in new)
        return [found[text] for text in texts]


@cache
def starter_meanings(device: Device, precision: Precision) -> Meanings:
    return Meanings(loaded_starter(device, precision), starter_head(HEAD))
