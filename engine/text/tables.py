"""Tables of questions and answers (CSV, TSV), for both the answer book and corpora."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from engine.text.files import LineError

ADD_HEADER = "add a row on top that names the columns 'question' and 'answer'"
_SEPARATORS = "\t,;|"
_DECLARED = re.compile(r"sep=(.)$")  # Excel's way to name the separator
_HEADER_WITHIN = 20
_REREADS = 10  # of each line, on average, after unmatched quotes
_KINDS = {
    **dict.fromkeys(["q", "question", "questions", "prompt", "query", "input"], "question"),
    **dict.fromkeys(["问", "问题", "提问", "问法", "标准问题", "相似问题", "問題"], "question"),
    **dict.fromkeys(["a", "answer", "answers", "reply", "response", "output"], "answer"),
    **dict.fromkeys(["答", "答案", "回答", "回复", "答复", "回覆"], "answer"),
}

_Line = tuple[int, str]
_Rows = Iterator[tuple[int, list[str] | None]]
"""Each row's first line number and its cells, or None if its quotes do not match."""


def column_kind(title: str) -> str | None:
    """Whether a column's title or a key means "question" or "answer"."""
    return _KINDS.get("".join(c for c in title.casefold() if c.isalpha()))


def _quoted_row(
    first: _Line, rest: Iterator[_Line], again: deque[_Line], separator: str, strict: bool
) -> tuple[list[str] | None, int]:
    """A row's cells, and how many later lines went back to `again` because a quote is unmatched."""
    taken: list[_Line] = []
    # Scripts write TSV with no quoting, so there a quote can be part of the text.
    maybe_unquoted = separator == "\t" and not strict

    def feed() -> Iterator[str]:
        yield first[1] + "\n"
        while line := again.popleft() if again else next(rest, None):
            taken.append(line)
            yield line[1] + "\n"

    try:
        cells = next(csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True))
        if not (taken and maybe_unquoted and "\t" in "".join(cells)):
            return cells, 0
    except csv.Error:
        pass
    again.extendleft(reversed(taken))
    return first[1].split(separator) if maybe_unquoted else None, len(taken)


def _rows(lines: Iterable[_Line], separator: str, strict: bool) -> _Rows:
    """The rows that are not empty."""
    rest, again, rereads = iter(lines), deque[_Line](), 0
    while line := again.popleft() if again else next(rest, None):
        number, text = line
        if '"' in text:
            cells, returned = _quoted_row(line, rest, again, separator, strict)
        else:
            cells, returned = text.split(separator), 0
        if returned and (rereads := rereads + returned) > _REREADS * (again[-1][0] + 1000):
            raise LineError(
                number,
                "quotes keep opening and never close; save it as CSV again, or take the quotes out",
            )
        if cells is None:
            yield number, None
        elif any(cells := [cell.strip() for cell in cells]) and not _DECLARED.match(text):
            yield number, cells


@dataclass(frozen=True)
class TableLayout:
    separator: str
    questions: list[int]
    answer: int
    width: int
    header: tuple[int, list[str]] | None = None

    def rows(self, lines: Iterable[_Line], strict: bool = False) -> _Rows:
        """The rows below the header, padded to the table's width."""
        start, titles = self.header or (0, [])
        for number, cells in _rows(lines, self.separator, strict):
            if number > start and cells != titles:
                yield number, cells and cells + [""] * (self.width - len(cells))


def _by_header(
    rows: _Rows, separator: str, kind: Callable[[str], str | None]
) -> TableLayout | None:
    for line, titles in islice(rows, _HEADER_WITHIN):
        kinds = list(map(kind, titles or ()))
        if titles and "question" in kinds and "answer" in kinds:
            if kinds.count("answer") > 1:
                raise LineError(line, "more than one column holds answers; keep one")
            questions = [place for place, found in enumerate(kinds) if found == "question"]
            width = max(place for place, title in enumerate(titles) if title) + 1
            return TableLayout(separator, questions, kinds.index("answer"), width, (line, titles))
    return None


def _filled_columns(rows: _Rows) -> Counter[tuple[int, ...]]:
    return Counter(tuple(i for i, cell in enumerate(cells or ()) if cell) for _, cells in rows)


def _share(columns: Counter[tuple[int, ...]], wanted: Callable[[int], bool]) -> float:
    """Of the rows, those whose number of filled cells is `wanted`."""
    return sum(n for filled, n in columns.items() if wanted(len(filled))) / (columns.total() or 1)


def find_layout(
    text: str, kind: Callable[[str], str | None] = column_kind, strict: bool = False
) -> TableLayout:
    """By the header, or else by the separator that most often gives two cells.

    With `strict`, an unmatched quote in a TSV row is an error and not text.
    """
    lines = list(enumerate(text.split("\n"), 1))
    separators = declared[1] if (declared := _DECLARED.match(lines[0][1])) else _SEPARATORS
    for separator in separators:
        if layout := _by_header(_rows(lines, separator, strict), separator, kind):
            return layout
    columns = {s: _filled_columns(_rows(lines, s, strict)) for s in separators}
    if empty := [s for s in separators if not columns[s]]:
        return TableLayout(empty[0], [0], 1, 2)
    # Nobody types a tab into a sentence, so tabs outrank the commas in the text.
    if "\t" in columns and _share(columns["\t"], lambda cells: cells > 1) > 0.5:
        separators = "\t"
    shares = {s: _share(columns[s], lambda cells: cells == 2) for s in separators}
    best = max(shares, key=shares.__getitem__)
    if not shares[best] or shares[best] < _share(columns[best], lambda cells: cells > 2):
        raise LineError(1, f"the table does not have two columns; {ADD_HEADER}")
    if list(shares.values()).count(shares[best]) > 1:
        raise LineError(1, f"more than one character could be the separator; {ADD_HEADER}")
    question, answer = next(filled for filled, _ in columns[best].most_common() if len(filled) == 2)
    return TableLayout(best, [question], answer, answer + 1)
