"""Reads a book's file into checked entries."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from engine.errors import BackchatError
from engine.replies.book.entry import LONGEST_QUESTION, MOST_QUESTIONS, BookRow, Entry
from engine.text.files import LineError, read_text
from engine.text.language import fold
from engine.text.tables import ADD_HEADER, find_layout

LARGEST_FILE = 10_000_000


def table_rows(text: str) -> Iterator[BookRow]:
    # Strict, or a file cut off inside quotes would pass as whole.
    layout = find_layout(text, strict=True)
    for line, cells in layout.rows(enumerate(text.split("\n"), 1), strict=True):
        if cells is None:
            raise LineError(
                line, "cannot read this row; close its quotes, and double those inside a cell"
            )
        if layout.header:
            if any(cells[layout.width :]):
                raise LineError(
                    line,
                    f"more cells than the header has; put text that holds {layout.separator!r} in "
                    "double quotes, or give the extra column a title",
                )
            questions, answer = [cells[i] for i in layout.questions], cells[layout.answer]
        elif len(filled := [cell for cell in cells if cell]) == 2:
            *questions, answer = filled
        else:
            raise LineError(
                line,
                f"expected a question and an answer but found {len(filled)} cell(s); "
                f"mend the row, delete it if it is a title, or {ADD_HEADER}",
            )
        # Each line of a question cell is a phrasing.
        phrasings = [q for cell in questions for q in cell.splitlines() if q.strip()]
        yield from ((line, question, answer) for question in phrasings or [""])


def _entries(rows: Iterable[BookRow]) -> list[Entry]:
    entries: dict[str, tuple[int, Entry]] = {}
    for count, (line, question, answer) in enumerate(rows, 1):
        entry = Entry(question.strip(), answer.strip())
        if count > MOST_QUESTIONS:
            raise LineError(line, f"more than {MOST_QUESTIONS:,} questions; remove some")
        if not entry.question:
            raise LineError(line, "this entry has no question; add one or delete the entry")
        if not entry.answer:
            raise LineError(line, "this question has no answer; add one or delete the entry")
        if len(entry.question) > LONGEST_QUESTION:
            raise LineError(line, f"the question is over {LONGEST_QUESTION} characters; shorten it")
        first_line, first = entries.setdefault(fold(question), (line, entry))
        if first.answer != entry.answer:
            raise LineError(line, f"line {first_line} gives this question another answer; keep one")
    return [entry for _, entry in entries.values()]


def read_book(path: Path) -> list[Entry]:
    rows, suffix = table_rows, path.suffix.lower()
    if suffix in (".yaml", ".yml"):  # imported here, since a host that only trains may lack PyYAML
        from engine.replies.book.yaml_rows import yaml_rows as rows
    elif suffix not in (".csv", ".tsv"):
        raise BackchatError(f"{path} is not a .yaml, .yml, .csv or .tsv file; save it as one")
    try:
        size = path.stat().st_size
    except OSError as error:
        raise BackchatError(
            f"Cannot read {path} ({error.strerror}); check BACKCHAT_ANSWERS and the file"
        ) from None
    if size > LARGEST_FILE:
        raise BackchatError(f"{path} is over {LARGEST_FILE // 10**6} MB; remove some entries")
    text = read_text(path).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        entries = _entries(rows(text))
    except LineError as error:
        raise BackchatError(f"{path}, {error}") from None
    if not entries:
        # An editor empties a file before it writes it, so this must not count as a good book.
        raise BackchatError(f"{path} has no entries; add one, or unset BACKCHAT_ANSWERS")
    return entries
