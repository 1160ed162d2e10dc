"""Text handling that every adapter needs."""

import re
from collections.abc import Callable

_COMMAND = re.compile(r"\s*/([A-Za-z]\w{0,31})(?:\s+|$)", re.ASCII)


def parse_command(text: str) -> tuple[str | None, str]:
    """`/name rest` as its lower-case name and the rest; other text has no name."""
    match = _COMMAND.match(text)
    return (match[1].lower(), text[match.end() :]) if match else (None, text)


def split(text: str, limit: int, escape: Callable[[str], str] = str) -> list[str]:
    """Escaped parts of at most `limit` UTF-16 units, cut at white space where there is some."""
    parts = []
    while text:
        end = min(len(text), limit)
        while (units := len(escape(text[:end]).encode("utf-16-le")) // 2) > limit:
            end = end * limit // units
        if end < len(text):
            space = max(text.rfind("\n", end // 2, end), text.rfind(" ", end // 2, end))
            end = space + 1 or end
        if text[:end].strip():
            parts.append(escape(text[:end]))
        text = text[end:]
    return parts
