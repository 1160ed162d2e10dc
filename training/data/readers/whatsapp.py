"""WhatsApp's text export, from Android (`date, time - Name: text`) or iOS (`[date, time] ...`)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from training.data.readers.source import Item, Skipped, Source
from training.data.readers.turns import ExportedMessage, conversations

_AM_PM = r"[ap]\.?\s?m\.?|上午|下午|凌晨|清晨|早上|中午|傍晚|晚上"
_STAMP = re.compile(
    rf"[\u200e\u200f]?\[?(\d{{1,4}})[./-](\d\d?)[./-](\d{{1,4}})\.?,?\s(?:({_AM_PM})\s?)?"
    rf"(\d\d?)[:.](\d\d)(?:[:.](\d\d))?(?:\s?({_AM_PM}))?(?:\]\s?|\s[-–]\s)",
    re.IGNORECASE,
)
_AFTERNOON = ("p", "下午", "中午", "傍晚", "晚上")
_SAID = re.compile(r'([^:："“]{1,80})[:：] ?(.*)', re.DOTALL)
# iOS starts whatever the person did not type with a left-to-right mark.
_MEDIA = re.compile(
    r"\u200e|<(?=[^<>]*[ \u3400-\u9fff])[^<>]*>$|\S+\.\w{3,4} [(（][^()]+[)）]$|null$|POLL:$"
    r"|(?:This message was deleted|You deleted this message|Missed (?:voice|video) call"
    r"|(?:image|video|audio|sticker|GIF|document) omitted|(?:这条|此)[消信]息已删除)[.。]?$"
    r"|(?:live )?location(?: shared$|: https?:)"
)
_EDITED = re.compile(r"\u200e?<(?:This message was edited|[^<>]*已编辑)>")
_ORDERS = [(2, 1, 0), (2, 0, 1), (0, 1, 2)]  # where the year, the month and the day stand

_Day = tuple[int, ...]


@dataclass(slots=True)
class _StampedLines:
    line: int
    day: _Day
    seconds: int
    lines: list[str]


def recognises(source: Source) -> bool:
    return any(map(_STAMP.match, source.first_lines[:3]))


def _entry(number: int, stamp: re.Match[str]) -> _StampedLines:
    *day, before, hours, minutes, seconds, after = stamp.groups()
    hour = int(hours)
    if am_pm := before or after:
        hour = hour % 12 + 12 * am_pm.lower().startswith(_AFTERNOON)
    clock = 3600 * hour + 60 * int(minutes) + int(seconds or 0)
    return _StampedLines(number, tuple(map(int, day)), clock, [stamp.string[stamp.end() :]])


def _calendar(days: list[_Day], order: tuple[int, int, int]) -> dict[_Day, int]:
    ordinals = {}
    for written in days:
        year, month, day = (written[place] for place in order)
        try:
            ordinals[written] = date(year + 2000 * (year < 100), month, day).toordinal()
        except ValueError:
            continue
    return ordinals


def _best_calendar(days: list[_Day]) -> dict[_Day, int]:
    """The phone's date order is the one in which the days exist and follow each other closely.

    Only gaps matter here, so a wrong choice between two that fit changes next to nothing.
    """

    def badness(calendar: dict[_Day, int]) -> tuple[int, int, int]:
        steps = [later - earlier for earlier, later in pairwise(calendar.values())]
        return -len(calendar), sum(step < 0 for step in steps), sum(map(abs, steps))

    return min((_calendar(days, order) for order in _ORDERS), key=badness)


def read(source: Source) -> Iterator[Item]:
    entries: list[_StampedLines] = []
    for number, line in source.lines():
        if stamp := _STAMP.match(line.lstrip()):
            entries.append(_entry(number, stamp))
        elif entries:
            entries[-1].lines.append(line)
        elif line.strip():
            yield source.broken(number, "it does not start with a date and a time")
    calendar = _best_calendar(list(dict.fromkeys(entry.day for entry in entries)))
    messages: list[ExportedMessage] = []
    for entry in entries:
        if entry.day not in calendar:
            yield source.broken(entry.line, "its date does not exist")
            if messages:
                messages.append(ExportedMessage(messages[-1].time, "", ""))
        elif said := _SAID.match(entry.lines[0]):
            text = " ".join([said[2], *entry.lines[1:]])
            if _MEDIA.match(_EDITED.sub("", said[2]).strip()):
                yield Skipped("media and deleted messages")
                text = ""
            time = 86400 * calendar[entry.day] + entry.seconds
            author = " ".join(said[1].strip("~\u200e\u202a\u202c ").split())
            messages.append(ExportedMessage(time, author, _EDITED.sub("", text).strip()))
        else:
            yield Skipped("service lines")
    yield from conversations(messages)
