"""The ways in which a chat saved as text marks the start of a message."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from training.data.readers.message_rows import are_names
from training.data.readers.source import Source
from training.data.readers.stamps import DAY_LINE, STAMP, TIME, moment

_NAME = r'(?P<name>[^:："“„«\t]{1,80})'
_FIRST_NAME = r'(?P<name>[^\s\d:："“{\[][^:："“\t]{0,60}?)'
# QQ puts the account after a name, which may then hold anything.
_NAME_ABOVE = (
    r'(?P<name>.{0,80}(?:\(\d{5,12}\)|<[^<>]{1,60}@[^<>]{1,60}>)|(?!\s|\([a-zA-Z])[^:："“\t]{1,80})'
)
_WHEN = f"(?P<stamp>{STAMP}|{TIME})"
_OPEN, _CLOSE = r"[\[(（【]?", r"[\])）】]?"
_HAS_TIME = re.compile(r"\d(?:[:.：]|\s?h\s?)\d\d")
_LONE_STAMP = re.compile(rf"{_OPEN}{_WHEN}{_CLOSE}")
_DIRECTION_MARKS = dict.fromkeys([0x200F, 0x061C, *range(0x202A, 0x202F)])


@dataclass(frozen=True)
class Layout:
    format: str
    start: re.Pattern[str]
    """Has a `stamp`, and a `name` unless it is a service line. The text follows."""
    text_below: bool = False


def _layout(format: str, pattern: str, text_below: bool = False) -> Layout:
    return Layout(format, re.compile(pattern), text_below)


WHATSAPP = _layout(
    "whatsapp",
    rf"\[?(?P<stamp>{STAMP}[^\d:\[\]-]{{0,20}}?)(?:\]\s?|\s[-–]\s)(?:{_NAME}[:：] ?)?",
)
LINE = _layout("line", rf"(?P<stamp>{TIME})\t(?:(?P<name>[^\t]{{1,80}})\t)?")
LINE_DESKTOP = _layout("line", rf"(?P<stamp>{TIME}) (?P<name>\S{{1,40}}) ")
# Of two that fit as many lines, the first wins.
_LAYOUTS = [
    WHATSAPP,
    LINE,
    _layout("log", rf"{_OPEN}{_WHEN}{_CLOSE}\s+(?:<[ @+]?(?P<name>[^<>]{{1,40}})>\s?|[*-][ !*])"),
    _layout("log", rf"{_OPEN}{_WHEN}{_CLOSE}[\s,:|–-]{{1,3}}{_NAME}(?:[:：]|\t)\s?"),
    _layout("log", rf"\[(?P<name>[^\[\]]{{1,60}})\] ?\[{_WHEN}\]\s?"),
    _layout("log", rf"{_FIRST_NAME},?\s?[\[(（]{_WHEN}[\])）][:：]?+\s?(?=\S)"),
    _layout("log", rf"\[{_WHEN}\] ?\[(?P<name>[^\[\]]{{1,60}})\][:：]? ?(?=\S)"),
    _layout("log", rf"{_FIRST_NAME}\s{_WHEN}(?:：|: )(?=\S)"),
    _layout("wechat", rf"{_OPEN}{_WHEN}{_CLOSE}\s{{1,4}}(?:[|–-] )?{_NAME_ABOVE}$", True),
    _layout("wechat", rf"{_FIRST_NAME}[,:：]?[\s—–-]{{0,4}}{_OPEN}{_WHEN}{_CLOSE}[:：]?$", True),
]


def plain(line: str) -> str:
    """Without the marks that phones put into dates and around names."""
    return line.strip(" ") if line.isascii() else line.translate(_DIRECTION_MARKS).strip(" \u200e")


def _name_side(source: Source) -> int:
    """Where a time has a line of its own: -1 if a name stands above it, 1 if below, else 0."""
    lines = ["", *(plain(line[:300]) for line in source.first_lines), "", ""]
    alone = [place for place, line in enumerate(lines) if _LONE_STAMP.fullmatch(line)]
    if 10 * len(alone) > len(lines):
        for side, text in ((-1, 1), (1, 2)):
            if are_names([lines[i + side] for i in alone], [lines[i + text] for i in alone]):
                return side
    return 0


def _joined(lines: Iterable[tuple[int, str]], side: int) -> Iterator[tuple[int, str]]:
    held: list[tuple[int, str]] = []
    for number, line in lines:
        if held and _LONE_STAMP.fullmatch(line if side < 0 else held[0][1]):
            first, before = held.pop()
            yield first, f"{line} {before}" if side < 0 else f"{before} {line}"
        elif line:
            yield from held
            held = [(number, line)]
    yield from held


def log_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Numbered and plain, with each message's time and name on one line."""
    lines = ((number, plain(line)) for number, line in source.lines())
    return _joined(lines, side) if (side := _name_side(source)) else lines


def _starts(layout: Layout, lines: list[str]) -> list[re.Match[str]]:
    return [start for line in lines if (start := layout.start.match(line)) and start["name"]]


def _is_chat(layout: Layout, starts: list[re.Match[str]], lines: list[str]) -> bool:
    """A date with a time seldom starts a sentence, but a time alone may."""
    if layout is WHATSAPP:
        return 50 * len(starts) >= len(lines) or any(map(layout.start.match, lines[:3]))
    if layout is LINE and lines[0].startswith("[LINE]"):
        return True
    if layout.text_below and len(starts) > 0.7 * len(lines):
        return False
    names = {start["name"] for start in starts}
    if all(moment(start["stamp"]).day for start in starts):
        return 1 < len(starts) >= len(lines) / 20 and len(names) <= max(5, 0.8 * len(starts))
    recur = len(names) <= max(2, len(starts) // 2) and not any(n.endswith(" at") for n in names)
    return recur and len(names) > 1 and 4 * len(starts) >= len(lines)


@functools.lru_cache(maxsize=4)
def layout_of(source: Source) -> Layout | None:
    lines = [plain(line[:300]) for line in source.first_lines]
    if side := _name_side(source):
        lines = [line for _, line in _joined(enumerate(lines), side)]
    timed = [line for line in lines if _HAS_TIME.search(line)]
    layout, starts = max(((one, _starts(one, timed)) for one in _LAYOUTS), key=lambda x: len(x[1]))
    spaced = _starts(LINE_DESKTOP, timed)
    # In another layout with a time before a name, the text fills the lines between.
    in_a_row = 2 * len(spaced) > len(lines) and (layout.text_below or len(spaced) > 2 * len(starts))
    if in_a_row and any(map(DAY_LINE.fullmatch, lines[:4])):
        return LINE_DESKTOP
    return layout if starts and _is_chat(layout, starts, lines) else None
