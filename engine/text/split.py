"""Cuts text into words or characters, and puts them together again."""

import re
import unicodedata
from collections.abc import Iterable

from engine.text.language import HAN
from engine.text.segment import segment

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
