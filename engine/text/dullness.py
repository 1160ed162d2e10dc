"""Recognises the replies that fit any context because they say nothing."""

import re

from engine.text.language import words

_DULL = re.compile(
    r"\b(do not|don't|dont) (really |even )?(know|understand)\b|\bnot (really |too |so )?sure\b"
    r"|\bno (idea|clue)\b|\bdunno\b|\bidk\b|\bwhat do you mean\b"
    r"|不 (太 |大 )?(知 道|清 楚|了 解|明 白|懂|确 定)|什 么 意 思"
)


def is_dull(reply: str) -> bool:
    """Whether it holds "I don't know" or a similar phrase."""
    return _DULL.search(" ".join(words(reply))) is not None
