"""Chats saved as text: WhatsApp in any locale, QQ, WeChat, LINE and their like."""

import random

import pytest

from engine.errors import BackchatError
from tests.support.corpora import pairs, read, write
from training.data.readers import exports

SAID = [("Ann", "Up yet?"), ("Bo", "Just: barely"), ("Ann", "晚上吃什么"), ("Bo", "想吃面")]
TIMES = [(11, 58), (12, 1), (19, 0), (19, 1)]
TWO = [("Up yet?", "Just: barely"), ("晚上吃什么", "想吃面")]


def log(line, top=""):
    def filled(name, text, hour, minute):
        half = hour >= 12
        return line.format(
            n=name, t=text, H=hour, h=hour % 12 or 12, M=f"{minute:02}",
            p=["AM", "PM"][half], zh=["上午", "下午"][half], ko=["오전", "오후"][half],
        )  # fmt: skip

    return top + "\n".join(filled(*said, *time) for said, time in zip(SAID, TIMES, strict=True))


QQ = (
    "消息记录（此消息记录为文本格式，不支持重新导入）\n\n"
    + "=" * 64
    + "\n消息对象:Bo\n"
    + "=" * 64
    + "\n\n"
)
LAYOUTS = [
    ("whatsapp", "1.3.2024 klo {H}.{M} - {n}: {t}", ""),
    ("whatsapp", "[1.3.2024 klo {H}.{M}.05] {n}: {t}", ""),
    ("whatsapp", "2024. 3. 1. {ko} {h}:{M} - {n}: {t}", ""),
    ("whatsapp", "2024-03-01 {H} h {M} - {n}\xa0: {t}", ""),
    ("whatsapp", "[{H}:{M}, 01/03/2024] {n}: {t}", ""),
    ("whatsapp", "[{h}:{M} {p}, 3/1/2024] {n}: {t}", ""),
    ("whatsapp", "01.03.24 um {H}:{M} Uhr - {n}: {t}", ""),
    ("whatsapp", "01/03/2024 à {H}:{M} - {n} : {t}", ""),
    ("whatsapp", "1.03.24 г., {H}:{M} ч. - {n}: {t}", ""),
    ("whatsapp", "\u200f١\u200f/٣\u200f/٢٠٢٤، {H}:{M} - {n}: {t}", ""),
    ("whatsapp", "{H}:{M} 1/3/24 - {n}: {t}", ""),
    ("whatsapp", "[2024年3月1日 {zh}{h}:{M}:00] {n}：{t}", ""),
    ("whatsapp", "Mar 1, 2024, {h}:{M}\u202f{p} - {n}: {t}", ""),
    ("whatsapp", "1/3/24, {H}:{M} - {n}: {t}", "Our chat\nSent by mail\n\n" * 9),
    ("qq", "2024-03-01 {H}:{M}:01 【群主】{n}(wxid_{n})\n{t}\n", QQ),
    ("whatsapp", "[01/03, {H}:{M}] {n}: {t}", ""),
    ("wechat", "{n}: 03-01 {H}:{M}:01\n{t}\n", ""),
    ("log", "3月1日 {H}:{M} {n}：{t}", ""),
    ("log", "Mar 01 {H}:{M}:01 <{n}> {t}", ""),
    ("qq", "2024/3/1 {zh} {h}:{M}:01 {n}<{n}@example.org>\n{t}\n", QQ),
    ("wechat", "2024-03-01 {H}:{M}:01 {n}\n{t}\n", ""),
    ("wechat", "{n} 2024/3/1 {H}:{M}:01\n{t}\n", ""),
    ("wechat", "{n}  {H}:{M}\n\n{t}\n", "微信上的聊天记录如下\n\n—————  2024-03-01  —————\n\n"),
    ("wechat", "{n}, [01.03.2024 {H}:{M}]\n{t}", ""),
    ("wechat", "{n}:2024年03月01日 {H}:{M}\n{t}\n", ""),
    (
        "line",
        "{H}:{M}\t{n}\t{t}",
        "[LINE] Chat history\nSaved on: 2024/03/02 10:00\n\nFri, 03/01/2024\n",
    ),
    ("line", "{zh}{h}:{M}\t{n}\t{t}", "[LINE] 與Bo的聊天記錄\n\n2024/03/01（五）\n"),
    ("line", "{H}:{M} {n} {t}", "2024.03.01 Friday\n"),
    ("log", "{n} (2024-03-01 {H}:{M}:01):{t}", ""),
    ("log", "2024-03-01 {H}:{M}:01 {n}: {t}", ""),
    ("log", "2024-03-01T{H}:{M}:01Z\t{n}\t{t}", ""),
    ("log", "2024년 3월 1일 {ko} {h}:{M}, {n} : {t}", ""),
    ("log", "[{n}] [{ko} {h}:{M}] {t}", "--------------- 2024년 3월 1일 금요일 ---------------\n"),
    ("log", "[{H}:{M}] <{n}> {t}", ""),
    ("log", "[{H}:{M}:01] {n}: {t}", ""),
    ("log", "{n} [{h}:{M} {p}]: {t}", ""),
    ("log", "[2024-03-01 {H}:{M}:01] [{n}] {t}", ""),
    ("whatsapp", "2024. márc. 1. {H}:{M} - {n}: {t}", ""),
    ("whatsapp", "[1.3., {H}:{M}] {n}: {t}", ""),
    ("wechat", "{n}, [Mar 1, 2024 at {h}:{M}:00 {p}]:\n{t}\n", ""),
    ("wechat", "{n}\n2024年03月01日 {H}:{M}\n{t}\n", ""),
    ("wechat", "{n}\n1 March 2024 at {H}:{M}\n{t}\n", ""),
    ("wechat", "Mar 01, 2024 {h}:{M}:00 {p}\n{n}\n{t}\n", ""),
]


@pytest.mark.parametrize(("format", "line", "top"), LAYOUTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_every_layout_gives_the_same_dialogues(format, line, top, encoding, newline):
    dialogues, report = read(*write({"x.txt": log(line, top).replace("\n", newline)}, encoding))
    assert [(d.turns, d.speakers) for d in dialogues] == [(pair, ("Ann", "Bo")) for pair in TWO]
    assert (report.inputs[0].format, report.private, report.has_export) == (format, True, True)


@pytest.mark.parametrize(
    "notice",
    [
        "Diese Nachricht wurde gelöscht",
        "Se eliminó este mensaje.",
        "Vous avez supprimé ce message",
        "<Medien ausgeschlossen>",
        "<미디어 파일 제외됨>",
        "Rent 2024.pdf • \u200e2 pages \u200e<attached: 02-Rent 2024.pdf>",
        "Rent.pdf • 2 pages document omitted",
        "My rent.pdf (file attached)\nMy rent.pdf",
        "[图片][表情]",
        "[文件] 合同.docx",
    ],
)
def test_a_notice_is_counted_and_keeps_its_neighbours_apart(notice):
    lines = ["Ann: a", f"Bo: {notice}", "Ann: b", "Bo: [图片]I deleted it[捂脸]"]
    dialogues, report = read(*write({"x": "".join(f"1/3/24, 9:00 - {x}\n" for x in lines)}))
    assert [d.turns for d in dialogues] == [("b", "I deleted it[捂脸]")]
    assert report.skipped["media and deleted messages"] == 1


@pytest.mark.parametrize(
    "line",
    [
        "Club: Messages and calls are end-to-end encrypted. No one else can read them.",
        "Club: Nachrichten und Anrufe sind Ende-zu-Ende-verschlüsselt.",
        "Cy Lee: Cy Lee created group “Club”",
        "Club: Cy added you",
        "Cy: Cy added Di and Ed",
        "Club: Cy removed Di",
        "Cy: Cy left",
        "Cy: Cy撤回了一条消息",
    ],
)
def test_a_service_line_under_a_name_is_skipped(line):
    lines = ["Ann: Cy left early", line, "Bo: I added you"]
    dialogues, report = read(*write({"x": "".join(f"[1.3.24, 9:00:00] {x}\n" for x in lines)}))
    assert [d.turns for d in dialogues] == [("Cy left early", "I added you")]
    assert report.skipped["service lines"] == 1


def test_qq_keeps_chats_apart_and_knows_a_person_by_their_number():
    said = [("Al(11111)", "a"), ("Alan(11111)", "b"), ("系统消息(10000)", "x"), ("A:l(22222)", "c")]
    chat = QQ + "".join(f"2024-03-01 9:00:00 {name}\n{text}\n\n" for name, text in said)
    assert pairs(*write({"x.txt": chat + chat})) == [("a b", "c")] * 2


def test_line_follows_its_date_lines_quotes_and_long_names():
    days = '2024/03/01(Fri)\n9:00\tAl\t"a\n""b"""\n9:01\t\tBo joined\n9:02\tBo\tc\n\n'
    days += "2024/03/02(Sat)\n9:03\tAl\td\n9:04\tBo\te"
    assert pairs(*write({"x.txt": days})) == [('a "b"', "c"), ("d", "e")]
    desktop = "2024.03.01 Friday\n" + "".join(
        f"09:0{i} Al Li a{i}\n09:0{i} Bo b{i}\n" for i in (1, 2)
    )
    (dialogue,), _ = read(*write({"x.txt": desktop}))
    assert (dialogue.turns, dialogue.speakers[:2]) == (("a1", "b1", "a2", "b2"), ("Al Li", "Bo"))


def test_a_long_chat_gives_the_same_pairs_in_pieces(monkeypatch):
    rng, minute, lines = random.Random(0), 0, []
    for number in range(300):
        minute += rng.choice([0] * 30 + [1, 61])
        text = rng.choice([f"m{number}"] * 9 + ["<Media omitted>"])
        lines.append(f"1/3/24, {minute // 60}:{minute % 60:02} - {rng.choice('ABC')}: {text}\n")
    whole = pairs(*write({"x.txt": "".join(lines)}))
    monkeypatch.setattr(exports, "TURNS_HELD", 7)
    assert pairs("x.txt") == whole
    assert len(whole) > 100


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (log("2024-03-01 {H}:{M}:01\n{t}"), "time stamps"),
        (log("2024-03-01 {H}:{M} {t}").replace(":", "."), "time stamps"),
        (log("{t} ({H}:{M})"), "time stamps"),
        (log("[17092836{M}] {n}: {t}"), "time stamps"),
        (log("May 1, 2024 {h}:{M}:00 {p} (Read by you)\n{n}\n{t}\n"), "time stamps"),
        (log("[{H}:{M}] {t}"), "time stamps"),
        (log("{t} {H}:{M}"), "time stamps"),
        (log("{{{H}0}}{{{H}9}}{t}"), "time stamps"),
        (log("{t}$${t}"), "separators"),
        (log("{t} __eot__ {t}"), "separators"),
        (log("@{n} {t}"), "labels"),
        (log("<msg from='{n}'>{t}</msg>"), "tags or code"),
        (log("{n} 0.{M} 0.{H} -1.5"), "columns of numbers"),
    ],
)
def test_an_unknown_layout_is_refused_with_its_cause(text, cause):
    with pytest.raises(BackchatError, match=f"full of {cause} .as on line"):
        read(*write({"x.txt": text}))
    assert read("x.txt", format="text")[1].kept


def test_talk_about_times_is_still_plain_text():
    text = "When?\n10:30 works\nMeet at 9:00\nOr at 9:30\n\nWhich day?\n1/3/2024\nFine\nBye"
    assert len(pairs(*write({"x.txt": text}))) == 6
