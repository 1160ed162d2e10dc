"""Cuts text into words or characters, and puts them together again.

The only module that touches jieba, and only once it meets Chinese.
"""

import functools
import re
import threading
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

from engine.errors import BackchatError, how_to_install
from engine.text.language import HAN

_HAN_RUN = re.compile(f"([{HAN}]+)")
_loading = threading.Lock()
_LETTERS = rf"(?:(?![{HAN}])[\w\u0300-\u036f])+"
_WORD = re.compile(rf"[{HAN}]+|{_LETTERS}(?:['’]{_LETTERS})*|\S")
_ASCII_WORD = re.compile(r"[.!?][a-z]*|[a-z]+")
_WIDE = re.compile(f"[{HAN}\u3000-\u303f\uff00-\uffef]")
_CLOSING, _OPENING = set(".,!?;:%)]}”’…-—/"), set("([{“‘$#@-—/")
_CONTRACTIONS = [
    (re.compile(pattern), expanded)
    for pattern, expanded in {
        r"\bwon't\b": "will not",
        r"\bcan't\b": "can not",
        r"\bshan't\b": "shall not",
        r"\bain't\b": "is not",
        r"\blet's\b": "let us",
        r"\b(he|she|it|that|there|here|what|where|who|how)'s\b": r"\1 is",
        r"n't\b": " not",
        r"(?<=\w)'m\b": " am",
        r"(?<=\w)'re\b": " are",
        r"(?<=\w)'ve\b": " have",
        r"(?<=\w)'ll\b": " will",
        r"(?<=\w)'d\b": " would",
        r"(?<=\wi)n'(?!\w)": "ng",
    }.items()
]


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


def segment(text: str) -> list[str]:
    """Pieces that join up to `text`: the words of each Chinese run, and the rest left uncut."""
    pieces: list[str] = []
    for place, run in enumerate(_HAN_RUN.split(text)):
        if place % 2:
            if (tokenizer := _tokenizer()) is None:
                raise BackchatError(
                    f"Cutting Chinese into words needs jieba; {how_to_install('words')}"
                )
            # The HMM invents words, and differently in each sentence.
            pieces += tokenizer.cut(run, HMM=False)
        elif run:
            pieces.append(run)
    return pieces


def split_words(text: str) -> list[str]:
    """Words and single marks, without the white space; jieba cuts the runs of Chinese."""
    return [word for piece in segment(text) for word in _WORD.findall(piece)]


def join_words(words: Iterable[str]) -> str:
    """With spaces where English wants them, and none around Chinese."""
    text, quoting = "", False
    for word in words:
        # A straight quotation mark opens and closes in turns.
        closes = word in _CLOSING or (word == '"' and quoting)
        opened = not text or text[-1] in _OPENING or (text[-1] == '"' and quoting)
        text += word if closes or opened or _WIDE.search(text[-1] + word[0]) else f" {word}"
        quoting ^= word == '"'
    return text


def split_ascii(text: str) -> list[str]:
    """Lower-case words without accents, and the marks . ! ?, as the PyTorch tutorial cuts them."""
    decomposed = unicodedata.normalize("NFD", text.lower())
    return _ASCII_WORD.findall("".join(c for c in decomposed if unicodedata.category(c) != "Mn"))


def expand_contractions(text: str) -> str:
    """Lower-cased, with `don't` as `do not`."""
    text = text.lower().replace("’", "'")
    for pattern, expanded in _CONTRACTIONS:
        text = pattern.sub(expanded, text)
    return text
