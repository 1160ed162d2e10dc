"""A novel's paragraphs."""

from collections.abc import Iterator
from pathlib import Path

from engine.text.files import read_text


def prose(path: Path, encoding: str | None = None) -> Iterator[str]:
    return (" ".join(p.split()) for p in read_text(path).split("\n\n") if p.strip())
