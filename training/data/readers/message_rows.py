"""Tables with one message a row: `speaker,text`, perhaps with a time; and WeChat's CSV."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from training.data.readers.exports import ExportedMessage, conversations
from training.data.readers.notices import MEDIA, SERVICE, typed_text
from training.data.readers.source import BrokenRow, Item, Skipped, mostly
from training.data.readers.stamps import calendar, is_stamp, moment
from training.data.readers.turns import attributed, kind_of

# In each, the first that a table has is taken.
_TITLES = {
    "speaker": "speaker speakername character charactername rawcharactertext char sendername"
    " nickname sender author from role username user name who person actor talker speakerid"
    " senderid userid 说话人 发言人 发言者 发送人 发送者 发送方 角色 人物 昵称 姓名 名字 用户",
    "text": "strcontent text content message messagetext msg utterance line dialogue dialog body"
    " spokenwords speech sentence quote transcript said reply response value"
    " 内容 消息内容 聊天内容 消息 文本 台词 对白 发言 发言内容",
    "time": "createtime timestamp timestampms datetime strtime messagedate sentat createdat date"
    " 日期 time 时间 发送时间",
    "clock": "time 时间",
    "chat": "conversationid dialogueid dialogid convid chatid threadid sessionid strtalker talkerid"
    " roomname chatsession conversation thread session chat channel scene sceneid episode"
    " episodeid 会话 会话id 对话id 场景",
    "own": "issender issend isself isfromme 是否发送",
    "type": "typename 消息类型 type msgtype 类型",
    "account": "sender wxid senderid",
}
_TEXT_TYPES = {"1", "text", "文本", "文字", "文本消息", "引用消息", "引用回复", ""}
_SERVICE_TYPES = {"10000", "10002", "系统消息", "系统通知"}
_GROUP_SENDER = re.compile(r"([a-zA-Z][\w-]{5,30}):\n")
_EPOCH = re.compile(r"(\d{9,10})(?:\d{3}){0,3}(?:\.\d+)?")
_NAME = re.compile(r"[^\W_][\w .'-]{0,24}(?<![.])")

SPEECH = re.compile(
    r"^(?i:hi|hello|hey|good \w+|thanks?|bye|goodbye|yes|no|ok|help|how|what|why|where|i)\b"
    "|你好|您好|^早$|早上|晚安|再见|谢谢|嗨|什么|怎么|[吗呢吧]$"
)
"""What people say, and so is neither a name nor a column's title."""
_YES, _NO = ("1", "True", "true", "是"), ("0", "False", "false", "否")


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]
    is_wechat: bool = False

    def cell(self, cells: Sequence[str], kind: str) -> str:
        text = cells[self.places[kind]] if kind in self.places else ""
        return text.removesuffix(".0") if kind in ("type", "own") else text  # from a spreadsheet

    def name(self, cells: Sequence[str]) -> str:
        return self.cell(cells, "remark") or self.cell(cells, "speaker")


def by_titles(titles: Sequence[str]) -> Columns | None:
    keys = [re.sub(r"[\W_]", "", title.casefold()) for title in titles]
    places = {}
    for kind, known in _TITLES.items():
        if found := next((title for title in known.split() if title in keys), None):
            places[kind] = keys.index(found)
    is_wechat = "own" in places or not {"消息类型", "消息id"}.isdisjoint(keys)
    if not is_wechat:  # elsewhere a type may mean anything
        places.pop("type", None)
    elif "remark" in keys or "备注" in keys:  # the name that the user gave a contact
        places["remark"] = keys.index("remark" if "remark" in keys else "备注")
    if places.get("clock") == places.get("time"):
        places.pop("clock", None)
    pairs = {"question", "answer"} <= set(map(kind_of, titles)) and "own" not in places
    named = "speaker" in places or "own" in places
    return Columns(places, is_wechat) if named and "text" in places and not pairs else None


def are_names(cells: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether a column holds a few short names that take turns, beside texts that differ."""
    names, changes = set(cells), sum(1 for _ in groupby(cells))
    few = 1 < len(names) < changes and len(names) <= max(
        2, len(cells) ** 0.5 * 1.5, len(cells) / 10
    )
    short = all(_NAME.fullmatch(name) and name.count(" ") < 3 for name in names)
    short = short and not any(map(SPEECH.search, names))
    return few and short and len(set(texts)) > len(names)


def by_content(rows: Sequence[Sequence[str]]) -> Columns | None:
    """Without a header: a name and a text, and perhaps a time before either."""
    width = max(map(len, rows), default=0)
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    if width not in (2, 3) or 2 * len(columns[0]) < len(rows):
        return None
    times = [i for i in range(width) if mostly([*map(is_stamp, columns[i])])]
    rest = [i for i in range(width) if i not in times]
    if len(rest) != 2 or not (times or are_names(columns[rest[0]], columns[rest[1]])):
        return None
    if times and not all(_NAME.fullmatch(name) for name in columns[rest[0]]):
        return None
    return Columns({"speaker": rest[0], "text": rest[1]} | dict(zip(["time"], times, strict=False)))


def _times(stamps: Sequence[str]) -> list[float]:
    """A row without a time keeps its place. Times without a date cannot order a table."""
    moments = [moment(stamp[:80]) for stamp in stamps]
    days, times = calendar(day for day, _ in moments), [0.0]
    for stamp, (day, seconds) in zip(stamps, moments, strict=True):
        if epoch := _EPOCH.fullmatch(stamp):
            times.append(float(epoch[1]))
        else:
            times.append(86400.0 * days[day] + seconds if day and day in days else times[-1])
    return times[1:]


def _exported(rows: list[Sequence[str]], columns: Columns) -> Iterator[Item]:
    cell = columns.cell
    times = _times([f"{cell(row, 'time')} {cell(row, 'clock')}".strip() for row in rows])
    timed = list(zip(times, rows, strict=True))[:: -1 if times[0] > times[-1] else 1]
    others = {columns.name(row) for row in rows if cell(row, "own") in _NO}
    chats: dict[str, list[ExportedMessage | Item]] = defaultdict(list)
    # Some exporters put the other person's name on every row.
    mixed = any(columns.name(r) in others for r in rows if cell(r, "own") in _YES)
    for time, row in sorted(timed, key=lambda pair: pair[0]):
        name, text, kind = columns.name(row), cell(row, "text"), cell(row, "type").lower()
        chat, account = chats[cell(row, "chat") or name * mixed], cell(row, "account")
        if cell(row, "own") in _YES:
            name, account = "me" if mixed or not name else name, "me"
        elif columns.is_wechat and (sender := _GROUP_SENDER.match(text)):
            name, account, text = sender[1] if mixed else name, sender[1], text[sender.end() :]
        text, notice = typed_text(name, text)
        if kind not in _TEXT_TYPES:
            text, notice = "", SERVICE if kind in _SERVICE_TYPES else MEDIA
        chat += [Skipped(notice)] if notice else []
        if notice != SERVICE:
            chat.append(ExportedMessage(time, name or account or "them", text, account=account))
    for messages in chats.values():
        yield from conversations(messages)


def read(rows: Iterable[Sequence[str] | BrokenRow], columns: Columns) -> Iterator[Item]:
    """A broken row leaves an empty message, so that its neighbours are not taken for a pair."""
    cell, table = columns.cell, list[Sequence[str]]()
    for row in rows:
        if not isinstance(row, BrokenRow):
            table.append(row)
            continue
        yield row
        kept = set(map(columns.places.get, ("time", "clock", "chat")))
        table += [[text * (i in kept) for i, text in enumerate(last)] for last in table[-1:]]
    has_roles = {"question", "answer"} <= {kind_of(cell(row, "speaker")) for row in table[:99]}
    if table and not has_roles and ("time" in columns.places or columns.is_wechat):
        yield from _exported(table, columns)
        return
    for _, chat in groupby(table, lambda row: cell(row, "chat")):
        yield attributed((cell(row, "speaker"), cell(row, "text")) for row in chat)
