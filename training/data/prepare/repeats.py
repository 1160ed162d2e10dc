"""Finds repeats among millions of texts by their fingerprints, at 8 bytes a text."""

import re
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Prints = NDArray[np.uint64]
Mask = NDArray[np.bool_]

_PUNCTUATION = re.compile(r"\W+")
_ASCII_PUNCTUATION = bytes(byte for byte in range(128) if _PUNCTUATION.match(chr(byte)))


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=8).digest()


def fingerprint(text: str) -> bytes:
    """The same whatever the case, spacing and punctuation, unless those are all that there is."""
    if text.isascii():  # the same result, several times faster
        letters = text.lower().encode().translate(None, _ASCII_PUNCTUATION)
    else:
        letters = _PUNCTUATION.sub("", text.casefold()).encode()
    return _digest(letters or text.encode())


def exact_prints(keys: Iterable[str]) -> Prints:
    return np.frombuffer(b"".join(_digest(key.encode()) for key in keys), "<u8")


def within_cap(prints: Prints, limit: int) -> Mask:
    """True for the first `limit` occurrences of each."""
    order = np.argsort(prints, kind="stable")
    ranked = prints[order]
    passes = np.ones(len(prints), np.bool_)
    passes[order[limit:]] = ranked[limit:] != ranked[:-limit]
    return passes
