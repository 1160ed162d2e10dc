"""`.conv` files (小黄鸡, dgk): a line `E` starts a dialogue, and each `M text` is a turn."""

import re
from collections.abc import Iterator

from training.data.dialogues import Dialogue
from training.data.readers.source import Item, Source, mostly

_TURN = re.compile(r"M(\s|$)")
_SLASH_AFTER = re.compile("(.)/")
_SUBTITLE_STYLE = re.compile(r"\{\\[^{}]*\}")


def recognises(source: Source) -> bool:
    lines = source.first_lines
    marked = mostly([line == "E" or bool(_TURN.match(line)) for line in lines])
    return source.suffix == ".conv" or (marked and "E" in lines)


def _is_slashed(source: Source) -> bool:
    """Decided for the whole file, because in the other kind a slash is part of the text."""
    texts = [line[2:] for line in source.first_lines if _TURN.match(line) and len(line) > 3]
    return mostly([4 * text.count("/") >= len(text) for text in texts])


def read(source: Source) -> Iterator[Item]:
    slashed = _is_slashed(source)
    turns: list[str] = []
    for number, line in source.lines():
        line = line.strip()
        if _TURN.match(line):
            turns.append(_SLASH_AFTER.sub(r"\1", line[2:]) if slashed else line[2:])
        elif line:
            if line != "E":
                yield source.broken(number, "it starts with neither E nor M")
            yield Dialogue.of(turns)
            turns = []
    yield Dialogue.of(turns)


def strip_markup(text: str) -> str:
    return _SUBTITLE_STYLE.sub("", text)
