"""Reads a book's file into checked entries."""

from collections.abc import Iterable
from pathlib import Path

from engine.errors import BackchatError
from engine.replies.book.entry import LONGEST_QUESTION, MOST_QUESTIONS, Entry, Mistake, Row
from engine.replies.book.table_rows import table_rows
from engine.replies.book.terms import fold
from engine.text.files import read_text

LARGEST_FILE = 2_000_000


def _yaml_rows(text: str) -> Iterable[Row]:
    from engine.replies.book.yaml_rows import yaml_rows  # a host that only trains may lack PyYAML

    return yaml_rows(text)


_FORMATS = {".yaml": _yaml_rows, ".yml": _yaml_rows, ".csv": table_rows, ".tsv": table_rows}


def _entries(rows: Iterable[Row]) -> list[Entry]:
    entries: dict[str, tuple[int, Entry]] = {}
    for count, (line, question, answer) in enumerate(rows, 1):
        entry = Entry(question.strip(), answer.strip())
        if count > MOST_QUESTIONS:
            raise Mistake(line, f"more than {MOST_QUESTIONS:,} questions; remove some")
        if not entry.question:
            raise Mistake(line, "this entry has no question; add one or delete the entry")
        if not entry.answer:
            raise Mistake(line, "this question has no answer; add one or delete the entry")
        if len(entry.question) > LONGEST_QUESTION:
            raise Mistake(line, f"the question is over {LONGEST_QUESTION} characters; shorten it")
        first_line, first = entries.setdefault(fold(question), (line, entry))
        if first.answer != entry.answer:
            raise Mistake(line, f"line {first_line} gives this question another answer; keep one")
    return [entry for _, entry in entries.values()]


def read_book(path: Path) -> list[Entry]:
    rows = _FORMATS.get(path.suffix.lower())
    if rows is None:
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
    except Mistake as mistake:
        raise BackchatError(f"{path}, {mistake}") from None
    if not entries:
        # An editor empties a file before it writes it, so this must not count as a good book.
        raise BackchatError(f"{path} has no entries; add one, or unset BACKCHAT_ANSWERS")
    return entries
