"""Word vectors, learned or read from a file. The only module that touches gensim."""

import math
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.errors import BackchatError
from engine.text.files import reading

_TEXT_ROW = re.compile(rb"\S+( [-+.\w]+){2,}\s*")
_PASSES, _WORDS_READ = 15, 10_000_000  # a long text needs fewer passes
_LAST_RATE = 1e-4


@dataclass(frozen=True)
class Vectors:
    words: list[str]
    matrix: NDArray[np.float32]
    """One row for each word."""

    def look_up(self, words: Sequence[str]) -> tuple[list[int], NDArray[np.float32]]:
        """The places in `words` of those that have a vector, and their vectors."""
        rows = {word: row for row, word in enumerate(self.words)}
        places = [place for place, word in enumerate(words) if word in rows]
        return places, self.matrix[[rows[words[place]] for place in places]]


def learn_vectors(
    sentences: Sequence[list[str]], width: int = 200, seed: int = 0, seconds: float = math.inf
) -> Vectors:
    """CBOW vectors (Mikolov et al. 2013) of every word.

    There are as many passes as fit into `seconds`, and at least one.
    """
    started = time.monotonic()
    from gensim.models import Word2Vec

    if not any(sentences):
        raise BackchatError("There are no words to learn word vectors from; give some text")
    # With several workers the same seed gives different vectors, as it does under a time limit.
    workers = 1 if seconds == math.inf else min(os.cpu_count() or 1, 8)
    model = Word2Vec(
        vector_size=width, sg=0, window=8, negative=25, min_count=1, seed=seed, workers=workers
    )
    most = 10_000  # words in a sentence; gensim silently drops any more
    pieces = [words[i : i + most] for words in sentences for i in range(0, len(words), most)]
    model.build_vocab(pieces)
    left, rate = min(_PASSES, math.ceil(_WORDS_READ / model.corpus_total_words)), model.alpha
    while left > 0:
        began, lower = time.monotonic(), rate - (rate - _LAST_RATE) / left
        model.train(
            pieces, total_examples=model.corpus_count, epochs=1, start_alpha=rate, end_alpha=lower
        )
        now = time.monotonic()
        affordable = max(0, started + seconds - now) / max(now - began, 1e-9)
        left, rate = int(min(left - 1, affordable)), lower
    return Vectors(model.wv.index_to_key, model.wv.vectors)


def load_vectors(path: Path) -> Vectors:
    """A plain or compressed file in the word2vec C tool's binary or text format, or GloVe's."""
    from gensim import utils
    from gensim.models import KeyedVectors

    name = str(path.absolute())  # gensim takes a relative name with a colon for a URL
    with reading(path):
        try:
            with utils.open(name, "rb") as file:
                no_header = bool(_TEXT_ROW.fullmatch(file.readline()))  # as GloVe writes them
                binary = not (no_header or _TEXT_ROW.fullmatch(file.readline()))
            # The C tool cuts long words short, even in the middle of a character.
            read = KeyedVectors.load_word2vec_format(
                name, binary=binary, unicode_errors="replace", no_header=no_header
            )
        except EOFError:
            raise _broken(path, "it ends early") from None
        except ValueError:
            raise _broken(path, "its first line or one of its rows is malformed") from None
        except MemoryError:
            raise _broken(path, "its first line promises more than fits in memory") from None
    # gensim leaves a gap at the end for each repeated word.
    words = list(read.key_to_index)
    matrix = read.vectors[: len(words)]
    if not matrix.size or not np.isfinite(matrix).all():
        raise _broken(path, "it is empty, or some values are not numbers")
    return Vectors(words, matrix)


def _broken(path: Path, reason: str) -> BackchatError:
    return BackchatError(
        f"Cannot load word vectors from {path} ({reason}); "
        "give a whole file in word2vec's binary or text format"
    )
