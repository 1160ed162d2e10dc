"""The block list, which keeps words out of the replies that a model learns or gives."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from engine.text.files import read_text
from engine.text.language import HAN, fold

_SHIPPED = Path(__file__).with_name("blocklist.txt")
_LETTER = rf"[^\W_{HAN}]"


def _plain(text: str) -> str:
    return fold(text).replace("’", "'")


@cache
def _pattern(entry: str) -> re.Pattern[str]:
    """Made only once a text comes close, because each takes a millisecond to compile."""
    before = f"(?<!{_LETTER})" if re.match(_LETTER, entry[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, entry[-1]) else ""
    stem = f"{_LETTER}*".join(map(re.escape, entry.strip("*").split("*")))
    return re.compile(before + stem + after)


class Blocklist:
    def __init__(self, entries: Iterable[str]) -> None:
        kept = [e for e in map(_plain, entries) if e.strip("*") and not e.startswith("#")]
        self._entries = [(max(entry.split("*"), key=len), entry) for entry in kept]

    @classmethod
    def load(cls, extra: Path | None = None) -> "Blocklist":
        """The shipped list, extended by the operator's file."""
        files = [_SHIPPED, extra] if extra else [_SHIPPED]
        return cls(line for file in files for line in read_text(file).splitlines())

    def blocks(self, text: str) -> bool:
        text = _plain(text)
        return any(_pattern(entry).search(text) for part, entry in self._entries if part in text)
