"""Plain text: one turn a line, perhaps after `Name:`, and a blank line between dialogues."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from training.data.dialogues import Dialogue
from training.data.readers.source import Item, Source
from training.data.readers.turns import attributed, kind_of

_LABELLED = re.compile(r"([^\W\d][\w .'-]{0,24}?) ?[:：](?!//)(.*)")


def _has_labels(source: Source) -> bool:
    """A colon alone proves little: nearly every line must have a name, and names must recur."""
    lines = source.first_lines
    names = [match[1] for line in lines if (match := _LABELLED.match(line))]
    known = len(set(names)) < len(names) or all(map(kind_of, names))
    return known and len(names) >= 0.8 * len(lines)


def _messages(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    speaker = ""
    for line in lines:
        if match := _LABELLED.match(line):
            speaker, line = match.groups()
        yield speaker, line.strip()


def read(source: Source) -> Iterator[Item]:
    labelled = _has_labels(source)
    for filled, lines in groupby((line.strip() for _, line in source.lines()), bool):
        if filled:
            block = list(lines)
            yield attributed(_messages(block)) if labelled else Dialogue.of(block)
