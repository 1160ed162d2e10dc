"""Dates and times as phones and chat programs write them, in any locale."""

import functools
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from itertools import pairwise
from typing import NamedTuple

_MORNING = r"a\.?\s?m\b\.?|上午|凌晨|清晨|早上|半夜|午前|오전"
_AFTERNOON = r"p\.?\s?m\b\.?|下午|中午|傍晚|晚上|午後|오후"
_HALF_DAY = f"(?i:{_MORNING}|{_AFTERNOON})"
# Other languages' words, which only WhatsApp's fixed punctuation tells from a name.
_IS_MORNING = re.compile(rf"{_MORNING}|morning|vorm|morgens|madrugada|ص|öö|\bsa\b|π\.?μ", re.I)
_IS_AFTERNOON = re.compile(
    rf"{_AFTERNOON}|afternoon|evening|nachm|abends|tarde|noite|م|ös|\bch\b|μ\.?μ", re.IGNORECASE
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = r"[^\W\d_]{3,10}\.?"
_CLOCK = r"(?<!\d)([012]?\d|\d\d)(?:[:.：]|\s?h\s?)(\d\d)(?:(?:[:.：]|\smin\s)(\d\d))?(?!\d)"

DATE = (
    r"(?:\d{1,4}[./-]\s?\d\d?[./-]\s?\d{1,4}(?!\d)\.?"
    r"|\d{4}\s?[年년]\s?\d\d?\s?[月월]\s?\d\d?\s?[日일]"
    rf"|\d\d?\.?[\s-](?:de\s)?{_MONTH},?[\s-](?:de\s)?\d{{4}}|{_MONTH}\s\d\d?,?\s\d{{4}}"
    rf"|\d{{4}}\.\s{_MONTH}\s\d\d?\.)"
)
_WEEKDAY = (
    r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?|[(（][^()（）\d]{1,9}[)）]"
    r"|(?:星期|周|週)[一二三四五六日天]|.曜日|.요일)"
)
TIME = rf"(?:{_HALF_DAY}\s?)?{_CLOCK}(?:\.\d+)?(?:\s?{_HALF_DAY})?+"
_ZONE = r"(?:Z|\s?(?:UTC|GMT)?[+-]\d\d:?\d\d|\s(?:UTC|GMT))?"
_WORDS = r"[^\d:\[\]]{1,20}?"
_NO_YEAR = (
    r"(?:\d\d?[/-]\d\d?|\d\d?\.\s?\d\d?\.|\d\d?[月월]\s?\d\d?[日일]"
    rf"|(?i:{'|'.join(_MONTHS)})[a-z]{{0,6}}\s+\d\d?)"
)
STAMP = rf"(?:(?:{_WEEKDAY},?\s)?(?:{DATE}{_WORDS}|{_NO_YEAR},?\s){TIME}{_ZONE}|{TIME},?\s{DATE})"
"""A date with a time, in either order."""

DAY_LINE = re.compile(rf"[\s=*—-]{{0,40}}(?:{_WEEKDAY},?\s)?{DATE},?\s?{_WEEKDAY}?[\s=*—-]{{0,40}}")
_ANY_STAMP = re.compile(rf"[\[(]?(?:{STAMP}|{DATE}|{TIME})[\])]?")
_DATE, _TIME, _NUMBER = re.compile(f"{DATE}|{_NO_YEAR}"), re.compile(_CLOCK), re.compile(r"\d+")
_TIME_FIRST = re.compile(rf"{TIME},?\s(?={DATE})")
_LEAP_YEAR = 2000  # for a date without one
_ORDERS = [(2, 1, 0), (2, 0, 1), (0, 1, 2)]  # where the year, the month and the day stand

Day = tuple[int, ...]


class Moment(NamedTuple):
    day: Day
    """As written, since one date does not show which number is the month. Empty if absent."""
    seconds: int


def is_stamp(text: str) -> bool:
    return bool(_ANY_STAMP.fullmatch(text))


@functools.lru_cache(maxsize=64)
def _day(written: str) -> Day:
    numbers = tuple(map(int, _NUMBER.findall(written)))
    if len(numbers) == 3:
        return numbers
    if len(numbers) == 2 and max(numbers) < 100:
        return *numbers, _LEAP_YEAR
    month = next((n for n, name in enumerate(_MONTHS, 1) if name in written.lower()), 1)
    return max(numbers) if numbers[1:] else _LEAP_YEAR, month, min(numbers)


@functools.lru_cache(maxsize=4096)
def _seconds(text: str) -> int:
    if not (clock := _TIME.search(text)):
        return 0
    hour, minute, second = (int(part or 0) for part in clock.groups())
    if (afternoon := _IS_AFTERNOON.search(text)) or _IS_MORNING.search(text):
        hour = hour % 12 + 12 * bool(afternoon)
    return 3600 * hour + 60 * minute + second


def moment(stamp: str) -> Moment:
    first = _TIME_FIRST.match(stamp)
    if not (written := _DATE.search(stamp, first.end() if first else 0)):
        return Moment((), _seconds(stamp))
    return Moment(_day(written[0]), _seconds(first[0] if first else stamp[written.end() :]))


def _ordinals(days: Iterable[Day], order: tuple[int, int, int]) -> dict[Day, int]:
    ordinals = {}
    for written in days:
        year, month, day = (written[place] for place in order)
        year += 2000 * (year < 100) - 543 * (2500 < year < 2700)  # Thai phones count from 543 BC
        with suppress(ValueError):
            ordinals[written] = date(year, month, day).toordinal()
    return ordinals


def calendar(days: Iterable[Day]) -> dict[Day, int]:
    """Numbers the days that exist, in the date order in which they follow each other closely.

    Only gaps matter here, so a wrong choice between two that fit changes next to nothing.
    """

    def badness(ordinals: dict[Day, int]) -> tuple[int, int, int]:
        steps = [later - earlier for earlier, later in pairwise(ordinals.values())]
        back = sum(step < 0 for step in steps)
        return -len(ordinals), min(back, len(steps) - back), sum(map(abs, steps))

    distinct = [day for day in dict.fromkeys(days) if day]
    return {(): 0} | min((_ordinals(distinct, order) for order in _ORDERS), key=badness)
