"""What a book holds, whichever file it came from."""

from dataclasses import dataclass

LONGEST_QUESTION = 300
MOST_QUESTIONS = 20_000


@dataclass(frozen=True, slots=True)
class Entry:
    question: str
    answer: str
    """Entries with the same answer are phrasings of one question."""


BookRow = tuple[int, str, str]
"""A line number, a question and its answer, as read and not yet checked."""
