"""What a book holds, whichever file it came from."""

from dataclasses import dataclass

LONGEST_QUESTION = 300
MOST_QUESTIONS = 20_000


@dataclass(frozen=True, slots=True)
class Entry:
    question: str
    answer: str
    """Entries with the same answer are phrasings of one question."""


Row = tuple[int, str, str]
"""A line number, a question and its answer, as read and not yet checked."""


class Mistake(Exception):
    """A fault in a book's text: its cause and its fix. The reader adds the file's name."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


def column_kind(title: str) -> str | None:
    """Whether a YAML key or a column's title means "question" or "answer"."""
    return _KINDS.get("".join(c for c in title.casefold() if c.isalpha()))


_KINDS = {
    **dict.fromkeys(["q", "question", "questions", "prompt", "query", "input"], "question"),
    **dict.fromkeys(["问", "问题", "提问", "问法", "标准问题", "相似问题", "問題"], "question"),
    **dict.fromkeys(["a", "answer", "answers", "reply", "response", "output"], "answer"),
    **dict.fromkeys(["答", "答案", "回答", "回复", "答复", "回覆"], "answer"),
}
