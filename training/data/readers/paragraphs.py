"""A novel's paragraphs."""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, pairwise, takewhile
from pathlib import Path

from engine.text.language import HAN
from training.data.readers.inputs import opened
from training.data.readers.source import Source

GUTENBERG = re.compile(r"\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG", re.IGNORECASE)
_FOOTER = re.compile(r"\W*End of (?:the |this )?Project Gutenberg", re.IGNORECASE)
_WIDE = f"[{HAN}\u3000-\u303f\uff00-\uffef]"
_WRAP_IN_CHINESE = re.compile(f"(?<={_WIDE})\n|\n(?={_WIDE})")
_SENTENCE_ENDS = tuple(".?!:\"'”’」』。？！：…）)")


def _body(source: Source) -> Iterator[str]:
    lines: Iterator[str] = (line.rstrip() for _, line in source.lines())
    if GUTENBERG.search(source.head):
        lines = islice(dropwhile(lambda line: not GUTENBERG.search(line), lines), 1, None)
    return takewhile(lambda line: not _FOOTER.match(line), lines)


def _is_wrapped(source: Source) -> bool:
    """Whether full lines often stop in mid-sentence, with more text right below."""
    lines = pairwise(islice(_body(source), 2000))
    cut = [
        bool(below) and not line.endswith(_SENTENCE_ENDS)
        for line, below in lines
        if len(line.encode()) >= 40
    ]
    return 4 * sum(cut) > len(cut)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _unwrapped(lines: Iterable[str]) -> Iterator[list[str]]:
    paragraph: list[str] = []
    for line in lines:
        if not line or (paragraph and _indent(line) > _indent(paragraph[-1])):
            yield paragraph
            paragraph = []
        if line:
            paragraph.append(line)
    yield paragraph


def paragraphs(source: Source) -> Iterator[str]:
    lines = _body(source)
    for group in _unwrapped(lines) if _is_wrapped(source) else ([line] for line in lines):
        if text := "\n".join(map(str.strip, group)):
            yield " ".join(_WRAP_IN_CHINESE.sub("", text).split())


def prose(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Paragraphs, with hard wraps joined and without Project Gutenberg's header and footer."""
    with opened([path], encoding) as (group,):
        for source in group.sources:
            yield from paragraphs(source)
