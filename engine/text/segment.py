"""Cuts Chinese into words. The only module that touches jieba, and only once it meets Chinese."""

import functools
import re
import threading
import warnings
from typing import Any

from engine.errors import BackchatError
from engine.text.language import HAN

_HAN_RUN = re.compile(f"([{HAN}]+)")
_loading = threading.Lock()


@functools.cache
def _load() -> Any:
    try:
        with warnings.catch_warnings():
            # Its regular expressions have bad escapes, and it imports pkg_resources.
            warnings.simplefilter("ignore")
            import jieba
    except ImportError:
        return None
    tokenizer = jieba.Tokenizer()
    # `initialize` would log, and unmarshal whatever is called jieba.cache in the shared temporary
    # folder. Reading the dictionary itself is hardly slower.
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer


def _tokenizer() -> Any:
    with _loading:
        return _load()


def can_segment() -> bool:
    """Whether jieba is installed. Loads it, so this also serves to warm it up."""
    return _tokenizer() is not None


def segment(text: str) -> list[str]:
    """Pieces that join up to `text`: the words of each Chinese run, and the rest left uncut."""
    pieces: list[str] = []
    for place, run in enumerate(_HAN_RUN.split(text)):
        if place % 2:
            if (tokenizer := _tokenizer()) is None:
                raise BackchatError("Cutting Chinese into words needs jieba; run pip install jieba")
            # The HMM invents words, and differently in each sentence.
            pieces += tokenizer.cut(run, HMM=False)
        elif run:
            pieces.append(run)
    return pieces
