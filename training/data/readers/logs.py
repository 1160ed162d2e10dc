"""Chats saved as text, each message under a time and a name: WhatsApp, QQ, WeChat, LINE."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from training.data.readers.exports import ExportedMessage, conversations
from training.data.readers.log_layouts import (
    LINE,
    LINE_DESKTOP,
    WHATSAPP,
    Layout,
    layout_of,
    log_lines,
)
from training.data.readers.notices import MEDIA, SERVICE, typed_text
from training.data.readers.source import Item, Skipped, Source, extended
from training.data.readers.stamps import DAY_LINE, STAMP, Day, calendar, moment

_QQ_HEADING = re.compile(r"消息(?:记录（|分组[:：]|对象[:：])|={20,}$")
_QQ_NAME = re.compile(r"(?:【[^【】]{1,12}】)?(.*?)(?:\((\d{5,12}|wxid_\w+)\)|<([^<>]+@[^<>]+)>)?")
_STAMPED = re.compile(rf"\[?{STAMP}")
_SYSTEM = {"系统消息", "系统提示", "系統訊息", "System"}
_SYSTEM_IDS = {"10000", "1000000"}
_LINE_DESKTOP_MEDIA = {"Stickers", "Photos", "Videos", "スタンプ", "画像", "動画", "貼圖", "圖片"}


@dataclass(slots=True)
class _Entry:
    line: int
    day: Day
    seconds: int
    name: str | None
    text: str


def format_of(source: Source) -> str | None:
    if not (layout := layout_of(source)):
        return None
    from_qq = layout.text_below and any(map(_QQ_HEADING.match, source.first_lines[:9]))
    return "qq" if from_qq else layout.format


def _surnames(source: Source) -> dict[str, str]:
    """LINE's desktop program puts only a space after a name, which may itself have spaces."""
    said = defaultdict(set)
    for line in source.first_lines:
        if start := LINE_DESKTOP.start.match(line):
            said[start["name"]].add(tuple(line[start.end() :].split()[:4]))
    return {
        name: "".join(
            f"{words[0]} "
            for words in takewhile(lambda words: len(set(words)) == 1, zip(*texts, strict=False))
        )
        for name, texts in said.items()
        if len(texts) > 1
    }


def _entries(source: Source, layout: Layout) -> Iterator[_Entry | Item]:
    entry, day = None, Day()
    for number, line in log_lines(source):
        start = layout.start.match(line)
        # WhatsApp dates every message, so there a date alone is part of one.
        new_day = not start and layout is not WHATSAPP and bool(DAY_LINE.fullmatch(line))
        new_day = new_day and not (entry and (entry.day != day or not entry.text))
        heading = not start and layout.text_below and _QQ_HEADING.match(line)
        if entry and (start or new_day or heading):
            yield entry
            entry = None
        if start:
            written, seconds = moment(start["stamp"])
            entry = _Entry(number, written or day, seconds, start["name"], line[start.end() :])
        elif new_day:
            day = moment(line).day
        elif heading:
            if line.startswith("消息对象"):  # another chat starts
                yield _Entry(number, (), 0, "", "")
        elif entry and (entry.text or not layout.text_below) and _STAMPED.match(line):
            yield source.broken(number, "it is dated unlike the other messages")
            entry.text = ""
        elif entry and line:
            entry.text = extended(entry.text, line, "\n")
        elif line:
            yield Skipped("lines above the first message")
    if entry:
        yield entry


def _days(source: Source, layout: Layout) -> Iterator[Day]:
    for _, line in log_lines(source):
        if start := layout.start.match(line := line[:300]):
            yield moment(start["stamp"]).day
        elif DAY_LINE.fullmatch(line):
            yield moment(line).day


def _person(name: str, layout: Layout) -> tuple[str, str | None]:
    """The name and, from QQ, the account: a person in a group may change their name."""
    name = " ".join(name.strip("~\u200e :").split())
    if layout.text_below and (parts := _QQ_NAME.fullmatch(name)):
        return parts[1].strip() or name, parts[2] or parts[3]
    return name, None


def _messages(source: Source, layout: Layout) -> Iterator[ExportedMessage | Item]:
    days, time = calendar(_days(source, layout)), 0
    surnames = _surnames(source) if layout is LINE_DESKTOP else {}
    for entry in _entries(source, layout):
        if not isinstance(entry, _Entry):
            yield entry
        elif entry.name is None:
            yield Skipped(SERVICE)
        elif entry.day not in days or not entry.name:
            if entry.name:
                yield source.broken(entry.line, "its date does not exist")
            yield ExportedMessage(time, "", "")
        else:
            time, name, text = 86400 * days[entry.day] + entry.seconds, entry.name, entry.text
            if layout is LINE_DESKTOP:
                if text.startswith(surname := surnames.get(name, "")):
                    name, text = f"{name} {surname}", text[len(surname) :]
                text = "" if text in _LINE_DESKTOP_MEDIA else text
            elif layout is LINE and "\n" in text and text[0] == text[-1] == '"':
                text = text[1:-1].replace('""', '"')
            name, account = _person(name, layout)
            text, notice = typed_text(name, text)
            if name in _SYSTEM or account in _SYSTEM_IDS:
                notice = SERVICE
            if notice:
                yield Skipped(notice)
            if notice in (None, MEDIA):
                yield ExportedMessage(time, name, text, account=account)


def read(source: Source) -> Iterator[Item]:
    return conversations(_messages(source, layout_of(source) or WHATSAPP))
