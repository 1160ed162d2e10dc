"""Reads the small books on which matching is fitted and measured. VOICE.md gives the format."""

from pathlib import Path
from typing import NamedTuple

from engine.replies.book.entry import Entry
from engine.text.files import read_text


class Trial(NamedTuple):
    kind: str
    """`close`, `loose` or `follow-up`; or, with no entry, `near`, `other` or `remark`."""
    turns: tuple[str, ...]
    """The person's."""
    place: int | None
    """Of its entry, which is the same in both languages."""


class Book(NamedTuple):
    trade: str
    language: str
    entries: list[list[Entry]]
    """Each one's phrasings."""
    trials: list[Trial]


def _book(path: Path) -> Book:
    trade, language, _ = path.name.split(".")
    book = Book(trade, language, [], [])
    for line in read_text(path).splitlines():
        start, *parts = line.split(" << ")
        questions, _, answer = start.partition(" => ")
        place = len(book.entries) if answer else None
        if answer:
            book.entries.append([Entry(question, answer) for question in questions.split(" | ")])
        for kind, part in zip(("close", "loose") if answer else (start,), parts, strict=True):
            for turns in (tuple(text.split(" >> ")) for text in part.split(" | ")):
                book.trials.append(Trial("follow-up" if turns[1:] else kind, turns, place))
    return book


def read_books(folder: Path) -> list[Book]:
    return list(map(_book, sorted(folder.glob("*.txt"))))
