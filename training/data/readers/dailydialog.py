"""DailyDialog: one dialogue a line, with `__eou__` after each turn and spaces around marks."""

import re
from collections.abc import Iterator

from training.data.dialogues import Dialogue
from training.data.readers.source import Item, Source, mostly

_END = "__eou__"
# Some editions have an id in front, or topics, acts and emotions behind.
_LABEL_COLUMNS = re.compile(rf"^[\w-]*\d\t|(?<={_END})(?: ?\t(?!.*{_END}).*|[\d\s,;|\[\]]+)$")
_ENDING = re.compile(r"(?<=\w) ?[’'] ?(s|t|m|d|re|ve|ll|clock|am)\b", re.IGNORECASE)
_FIXES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r'" ?([^"]*?) ?"', r'"\1"'),
        (r" ([,.?!;:%)”’])", r"\1"),
        (r"([(“‘$£￥]) ", r"\1"),
        (r"(?<=[a-z]{2}[.?!])(?=[A-Z])", " "),
    ]
]


def recognises(source: Source) -> bool:
    return mostly([_END in line and line[0] not in "[{" for line in source.first_lines])


def read(source: Source) -> Iterator[Item]:
    for number, line in source.lines():
        if _END in line:
            line = _LABEL_COLUMNS.sub("", line.strip())
            yield Dialogue.of(map(str.strip, line.removesuffix(_END).split(_END)))
        elif line.strip():
            yield source.broken(number, f"it has no {_END}")


def strip_markup(text: str) -> str:
    text = _ENDING.sub(lambda ending: "'" + ending[1].lower(), text)
    for pattern, replacement in _FIXES:
        text = pattern.sub(replacement, text)
    return text
