"""Reads a book that a spreadsheet saved, whichever separator it chose."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice

from engine.replies.book.entry import Mistake, Row, column_kind

_Record = tuple[int, list[str]]
SEPARATORS = "\t,;|"
_HEADER_WITHIN = 20
_ADD_HEADER = "add a row on top that names the columns 'question' and 'answer'"


def _records(text: str, separator: str) -> Iterator[_Record]:
    """The rows that are not empty, each with the line on which it starts."""
    # Strict, or a file cut off inside quotes would pass as whole.
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Mistake(
            line,
            f"cannot read this row ({error}); close its quotes, and double those inside a cell",
        ) from None


def find_header(
    text: str, separator: str, kind: Callable[[str], str | None] = column_kind
) -> _Record | None:
    """The row that names a question and an answer column, below any titles."""
    with contextlib.suppress(Mistake):
        for line, cells in islice(_records(text, separator), _HEADER_WITHIN):
            if {"question", "answer"} <= set(map(kind, cells)):
                return line, cells
    return None


def _phrasings(line: int, cells: list[str], answer: str) -> list[Row]:
    """Each line of a question cell is a phrasing."""
    questions = [q for cell in cells for q in cell.splitlines() if q.strip()]
    return [(line, question, answer) for question in questions or [""]]


def _named(text: str, separator: str, header: _Record) -> Iterator[Row]:
    start, titles = header
    kinds = [column_kind(title) for title in titles]
    if kinds.count("answer") > 1:
        raise Mistake(start, "more than one column holds answers; keep one")
    width = max(place for place, title in enumerate(titles) if title) + 1
    for line, cells in _records(text, separator):
        if line <= start or cells == titles:
            continue
        if any(cells[width:]):
            raise Mistake(
                line,
                f"more cells than the header has; put text that holds {separator!r} in double "
                "quotes, or give the extra column a title",
            )
        named = list(zip(kinds, cells, strict=False))
        answer = dict(named).get("answer", "")
        yield from _phrasings(line, [cell for kind, cell in named if kind == "question"], answer)


def _unnamed(text: str, separator: str) -> list[Row]:
    rows = []
    for line, cells in _records(text, separator):
        if len(filled := [cell for cell in cells if cell]) != 2:
            raise Mistake(
                line,
                f"expected a question and an answer but found {len(filled)} cell(s); "
                f"mend the row, delete it if it is a title, or {_ADD_HEADER}",
            )
        rows += _phrasings(line, filled[:1], filled[1])
    return rows


def table_rows(text: str) -> Iterator[Row]:
    separators = SEPARATORS
    if declared := re.match(r"sep=(.)\n", text):  # Excel's convention
        separators, text = declared[1], text[declared.end() - 1 :]
    for separator in separators:
        if header := find_header(text, separator):
            return _named(text, separator, header)
    readings, mistakes = [], []
    for separator in sorted(separators, key=text.count, reverse=True):
        try:
            rows = _unnamed(text, separator)
        except Mistake as mistake:
            mistakes.append(mistake)
        else:
            if separator == "\t" or not rows:  # nobody types a tab into a sentence
                return iter(rows)
            readings.append(rows)
    if len(readings) > 1:
        raise Mistake(1, f"more than one character could be the separator; {_ADD_HEADER}")
    if not readings:
        # The separator that got furthest is the one that was meant.
        raise max(mistakes, key=lambda mistake: mistake.line)
    return iter(readings[0])
