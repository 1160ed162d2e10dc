"""The block list, which keeps words out of the replies that a model learns or gives."""

import re
from collections.abc import Iterable
from pathlib import Path

from engine.text.files import read_text
from engine.text.language import HAN, fold

_SHIPPED = Path(__file__).with_name("blocklist.txt")
_LETTER = rf"[^\W_{HAN}]"


def _pattern(entry: str) -> str:
    """A pattern that starts with the entry's own letters, which lets `re` skip ahead quickly."""
    stem = entry.strip("*")
    pattern = f"{_LETTER}*".join(map(re.escape, stem.split("*")))
    if re.match(_LETTER, entry[0]):
        pattern = f"{pattern[0]}(?<!{_LETTER}.){pattern[1:]}"
    if re.match(_LETTER, entry[-1]):
        pattern += f"(?!{_LETTER})"
    return pattern


class Blocklist:
    def __init__(self, entries: Iterable[str]) -> None:
        kept = [e for e in map(fold, entries) if e.strip("*") and not e.startswith("#")]
        either_apostrophe = re.sub("['’]", "['’]", "|".join(map(_pattern, kept)))
        self._pattern = re.compile(either_apostrophe or "(?!)")

    @classmethod
    def load(cls, extra: Path | None = None) -> "Blocklist":
        """The shipped list, extended by the operator's file."""
        files = [_SHIPPED, extra] if extra else [_SHIPPED]
        return cls(line for file in files for line in read_text(file).splitlines())

    def blocks(self, text: str) -> bool:
        return self._pattern.search(fold(text)) is not None
