"""CSV and TSV pairs. Unlike in an answer book, a broken row costs only itself."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from engine.errors import BackchatError
from engine.replies.book.table_rows import SEPARATORS, find_header
from training.data.dialogues import Dialogue
from training.data.readers.records import kind_of
from training.data.readers.source import Item, Source, mostly

_Line = tuple[int, str]
_DECLARED = re.compile(r"sep=.")  # Excel's convention
_REREADS = 10  # of each line, on average, after quotes that were wrong
_ADD_HEADER = "add a row on top that names the columns 'question' and 'answer'"


@dataclass(frozen=True)
class _Layout:
    separator: str
    questions: list[int]
    answer: int
    width: int
    header: tuple[int, list[str]] | None = None


def recognises(source: Source) -> bool:
    return source.suffix in (".csv", ".tsv")


def looks_tabbed(source: Source) -> bool:
    return mostly(["\t" in line for line in source.first_lines])


def _quoted_row(
    first: _Line, rest: Iterator[_Line], again: deque[_Line], separator: str
) -> tuple[list[str] | None, int]:
    """A row may span lines. If its quotes are wrong, the lines that it swallowed go to `again`.

    Returns its cells, and the number of those lines.
    """
    taken: list[_Line] = []

    def feed() -> Iterator[str]:
        yield first[1] + "\n"
        while line := again.popleft() if again else next(rest, None):
            taken.append(line)
            yield line[1] + "\n"

    try:
        cells = next(csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True))
        if not (taken and separator == "\t" and "\t" in "".join(cells)):
            return cells, 0
    except csv.Error:
        pass
    again.extendleft(reversed(taken))
    # Scripts write TSV with no quoting, so there a quote can be part of the text.
    return first[1].split(separator) if separator == "\t" else None, len(taken)


def _rows(
    source: Source, lines: Iterable[_Line], separator: str
) -> Iterator[tuple[int, list[str] | None]]:
    """The rows that are not empty; None where the quotes are wrong."""
    rest, again, rereads = iter(lines), deque[_Line](), 0
    while line := again.popleft() if again else next(rest, None):
        number, text = line
        cells, returned = (
            _quoted_row(line, rest, again, separator) if '"' in text else (text.split(separator), 0)
        )
        if returned and (rereads := rereads + returned) > _REREADS * (again[-1][0] + 1000):
            raise BackchatError(
                f"{source}, line {number}: quotes keep opening and never close; "
                "save it as CSV again, or take the quotes out"
            )
        if cells is None:
            yield number, None
        elif any(cells := [cell.strip() for cell in cells]) and not _DECLARED.fullmatch(text):
            yield number, cells


def _named(source: Source, separator: str, header: tuple[int, list[str]]) -> _Layout:
    line, titles = header
    kinds = [kind_of(title) for title in titles]
    if kinds.count("answer") > 1:
        raise BackchatError(f"{source}, line {line}: more than one column holds answers; keep one")
    questions = [place for place, kind in enumerate(kinds) if kind == "question"]
    width = max(place for place, title in enumerate(titles) if title) + 1
    return _Layout(separator, questions, kinds.index("answer"), width, header)


def _layout(source: Source) -> _Layout:
    """By the header, or else by the separator that most often gives the same two columns."""
    votes: Counter[tuple[str, int, int]] = Counter()
    shapes: Counter[str] = Counter()
    for separator in SEPARATORS:
        if header := find_header(source.head, separator, kind_of):
            return _named(source, separator, header)
        for _, cells in _rows(source, enumerate(source.head.split("\n"), 1), separator):
            filled = [place for place, cell in enumerate(cells or ()) if cell]
            shapes[separator] += len(filled) > 2
            if len(filled) == 2:
                votes[separator, filled[0], filled[1]] += 1
    # Nobody types a tab into a sentence, so tabs outrank the commas in the text.
    allowed = "\t" if looks_tabbed(source) else SEPARATORS
    ranked = [(key, count) for key, count in votes.most_common() if key[0] in allowed]
    if not ranked or ranked[0][1] < shapes[ranked[0][0][0]]:
        raise BackchatError(f"{source} does not have two columns; {_ADD_HEADER}")
    (separator, question, answer), most = ranked[0]
    if any(count == most and key[0] != separator for key, count in ranked):
        raise BackchatError(f"{source} could have more than one separator; {_ADD_HEADER}")
    return _Layout(separator, [question], answer, answer + 1)


def read(source: Source) -> Iterator[Item]:
    layout = _layout(source)
    start, titles = layout.header or (0, [])
    for number, cells in _rows(source, source.lines(), layout.separator):
        if number <= start or cells == titles:
            continue
        if cells is None:
            yield source.broken(number, "its quotes do not match")
        elif any(cells[layout.width :]):
            yield source.broken(number, f"it has more than {layout.width} cells")
        else:
            cells += [""] * (layout.width - len(cells))
            question = " ".join([cells[place] for place in layout.questions]).strip()
            if question and cells[layout.answer]:
                yield Dialogue((question, cells[layout.answer]), (1,))
            else:
                yield source.broken(number, f"it has no {'answer' if question else 'question'}")
