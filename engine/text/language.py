"""Tells English from Chinese by script, and normalises text for comparison."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

Language = Literal["en", "zh"]

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_HAN = re.compile(f"[{HAN}]")
_LATIN_WORD = re.compile("[A-Za-z]+")
_WORD = re.compile(rf"[{HAN}]|(?:(?![{HAN}])[\w'])+")
_ASCII_WORD = re.compile(r"[\w']+", re.ASCII)  # the same on ASCII text, and much faster
_LATIN = "A-Za-z\u00c0-\u024f\u1e00-\u1eff"
# Single letters of other scripts are mostly faces, as in ¯\_(ツ)_/¯.
_OTHER_SCRIPT = re.compile(rf"[^\W\d_{_LATIN}{HAN}]{{2,}}")
_FACE = re.compile(r"\([^()]{1,12}\)")
_KNOWN_SCRIPT = re.compile(f"[{_LATIN}]{{1,3}}|[{HAN}]")


def language_of(text: str) -> Language | None:
    """The language that most of the text is in; None for emoji, numbers and other scripts."""
    han, latin = len(_HAN.findall(text)), len(_LATIN_WORD.findall(text))
    if han == latin == 0:
        return None
    return "zh" if han >= latin else "en"


def fold(text: str) -> str:
    """The text without differences of case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def in_other_script(text: str) -> bool:
    """Whether much of it is neither in Latin letters nor in Chinese characters."""
    text = _FACE.sub("", unicodedata.normalize("NFKC", text))
    other = sum(len(run) for run in _OTHER_SCRIPT.findall(text) if len(set(run)) > 1)
    return 2 * other > len(_KNOWN_SCRIPT.findall(text))


def last_language(turns: Sequence[str]) -> Language | None:
    """The language that the user, whose turn is the last, most lately wrote in."""
    return next(filter(None, map(language_of, turns[::-2])), None)


def words(text: str) -> list[str]:
    """Lower-cased words without punctuation; each Chinese character counts as one."""
    folded = text.casefold().replace("\u2019", "'")
    return (_ASCII_WORD if folded.isascii() else _WORD).findall(folded)
