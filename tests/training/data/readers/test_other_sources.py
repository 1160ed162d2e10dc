"""Messenger, tables of messages, Parquet, character cards, a novel's speakers, and Discord."""

from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from engine.errors import BackchatError
from tests.support.corpora import dumps, pairs, read, turns, write

CHAT = [("Ann", "Up yet?"), ("Bo", "Barely."), ("Ann", "Tea, then?"), ("Bo", "Please.")]
ROWS = [{"speaker": name, "text": text} for name, text in CHAT]
TEXTS = [text for _, text in CHAT]


def lines(pattern, top="", order=1):
    rows = [pattern.format(i=i, n=name, t=text) + "\n" for i, (name, text) in enumerate(CHAT)]
    return top + "".join(rows[::order])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", lines('{n},"{t}"', "speaker,text\n")),
        ("x.csv", lines("{t};{i};{n}", "Our script\n\nLine;No;Character\n")),
        ("x.csv", lines('{n},"{t}"')),
        ("x.txt", lines("{n}\t{t}", "说话人\t内容\n")),
        ("x.txt", lines("{n} | {t}")),
        ("x.csv", lines('2024-03-01 9:0{i},{n},"{t}"')),
        ("x.csv", lines('17092836{i}0000,{n},"{t}"', "timestamp,user,message\n", -1)),
        ("x.csv", lines('{n},"{t}"', "who is talking,words\n")),
        ("x.csv", lines('01/03/2024,9:0{i},{n},"{t}"', "Date,Time,Name,Message\n", -1)),
        ("x.jsonl", dumps(*ROWS)),
        ("x.json", dumps([{"sender": n, "message": t} for n, t in CHAT])),
        ("x.txt", lines("{n}: {t}\n")),
        ("x.txt", lines("{n}: {t}", "=== Monday ===\n")),
        ("x.txt", lines("**{n}:** {t}")),
        ("x.txt", lines("[{n}] {t}")),
        ("x.txt", lines("【{n}】{t}")),
        ("x.txt", lines("<{n}> {t}")),
        ("x.txt", lines("{n} - {t}")),
        ("x.txt", lines("{i}. {n} (softly): {t}")),
        ("x.txt", lines("{n}:\n{t}\n")),
        ("x.txt", lines("{n}\n{t}\n")),
    ],
)
def test_names_beside_texts_are_speakers(name, text):
    (dialogue,), report = read(*write({name: text}))
    assert list(zip(dialogue.speakers, dialogue.turns, strict=True)) == CHAT
    assert report.private
    assert pairs(name, speaker="bo") == [("Up yet?", "Barely."), ("Tea, then?", "Please.")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("x.txt", f"{{}}\n{{}}\n{rule}\n{{}}\n{{}}")
            for rule in ("===", "* * *", "%%", "## Tea")
        ),
        *(("x.txt", f"{{}}\n{{}}\n{end}\n" * 2) for end in ("%", "#", "[END]", "EOS", "<sep>")),
        ("x.txt", "+ {}\n- {}\n\n" * 2),
        ("x.txt", "1 {}\n2 {}\n\n" * 2),
        ("x.txt", "Q: {}\tA: {}\n" * 2),
        ("x.txt", "### Human: {}### Assistant: {}\n" * 2),
        ("x.md", "| Question | Answer |\n|---|:--|\n" + "| {} | {} |\n" * 2),
        ("x.txt", "小林「{}」\n阿木「{}」\n\n" * 2),
        ("x.txt", "Dialogue 1\n- {}\n- {}\nDialogue 2\n- {}\n- {}"),
        ("x.txt", "Q1: {}\nA1: {}\n\nQ2: {}\nA2: {}"),
        ("x.txt", "Q. {}\nA. {}\n---\nQ. {}\nA. {}"),
        ("x.txt", "Q: {} A: {}\n\nQ: {} A: {}"),
        ("x.txt", "问：{}\n答：{}\n\n问：{}\n答：{}"),
        *(("x.txt", f"{{}}{mark}{{}}\n{{}}{mark}{{}}") for mark in (" => ", "|||", "===", ";")),
        ("x.txt", 'question,answer\n{},{}\n"{}",{}'),
        ("x.csv", 'Message,Reply text\n{},{}\n"{}",{}'),
        ("x.csv", 'Bot says,Customer says\n{1},{0}\n{3},"{2}"'),
        ("x.csv", 'user,message,reply\nAl,{},{}\nCy,"{}",{}'),
        ("x.csv", "Vraag;Antwoord\n{};{}\n{};{}"),
        ("x.tsv", "col1\tcol2\n{}\t{}\n{}\t{}"),
        ("x.tsv", "dialogue_id\trole\tcontent\n1\tuser\t{}\n1\tbot\t{}\n2\tuser\t{}\n2\tbot\t{}"),
        ("x.txt", "{} __eou__ {} __eou__\t1\t2 1\n{} __eou__ {} __eou__ 3 4"),
    ],
)
def test_rules_labels_and_headers_are_not_learned(name, text):
    assert turns(*write({name: text.format(*TEXTS)})) == [TEXTS[:2], TEXTS[2:]]


def test_a_line_of_many_tabs_is_a_dialogue_unless_a_column_holds_ids():
    write({"x.txt": "\t".join(TEXTS) + "\nRain?\tNo.", "y.txt": "1\tRain?\tNo.\n2\tSun?\tYes."})
    assert turns("x.txt") == [TEXTS, ["Rain?", "No."]]
    write({"z.csv": "1,Rain?\n2,No.", "w.csv": "text,label\nRain?,weather"})
    for name in ("y.txt", "z.csv", "w.csv"):
        with pytest.raises(BackchatError, match="names the columns"):
            read(name)


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        (
            "localId,TalkerId,Type,IsSender,CreateTime,StrContent,Remark,NickName,Sender",
            "1,7,{kind},{own},{time},{text},{name},x,wxid_{own}",
            ("小林", "阿木"),
        ),
        (
            "type,isSend,createTime,talker,content",
            "{kind},{own},{time}000,小林,{text}",
            ("小林", "me"),
        ),
    ],
)
def test_wechat_tables_are_read_in_time_order(header, row, names):
    said = [(1, 1, 2, "食堂吧"), (1, 0, 0, "吃什么"), (10000, 0, 1, "x"), (3, 0, 3, "<msg/>")]
    rows = [
        row.format(kind=kind, own=own, time=1709283600 + time, text=text, name=names[own])
        for kind, own, time, text in said
    ]
    (dialogue,), report = read(*write({"x.csv": "\n".join([header, *rows])}, "gbk"))
    assert (dialogue.turns, dialogue.speakers) == (("吃什么", "食堂吧"), names)
    assert (report.inputs[0].format, report.has_export) == ("wechat", True)
    assert report.skipped["service lines"] == report.skipped["media and deleted messages"] == 1


@pytest.mark.parametrize(
    "keys", [("sender_name", "timestamp_ms", "content"), ("senderName", "timestamp", "text")]
)
def test_messenger_and_instagram_come_newest_first_and_with_their_bytes_escaped(keys):
    said = [("Zoë", "Up? 😀"), ("Bo", "Liked a message"), ("Bo", "好"), ("Zoë", None), ("Bo", "Oh")]

    def escaped(text):
        return text and text.encode().decode("latin-1") if "content" in keys else text

    rows = [
        dict(zip(keys, (escaped(name), 1000 * i, escaped(text)), strict=True))
        for i, (name, text) in enumerate(said)
    ]
    write({"chat/message_1.json": dumps({"participants": [], "messages": rows[::-1]})})
    write({"chat/settings.json": dumps([["not", "a chat"]])})
    (dialogue,), report = read("chat")
    assert (dialogue.turns, dialogue.speakers) == (("Up? 😀", "好"), ("Zoë", "Bo"))
    assert (report.has_export, report.skipped["service lines"]) == (True, 1)


def test_two_people_of_one_name_on_telegram_stay_two():
    rows = [{"date_unixtime": "1", "from": "Al", "from_id": i, "text": i} for i in "ab"]
    assert pairs(*write({"x.json": dumps({"messages": rows})})) == [("a", "b")]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [{"dialog": TEXTS, "act": [1, 2, 3, 4]}],
        [{"messages": [{"role": name, "content": text} for name, text in CHAT]}],
        [{"instruction": TEXTS[2], "input": None, "output": TEXTS[3], "history": [TEXTS[:2]]}],
    ],
)
def test_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "x.parquet")
    assert turns("x.parquet") == [TEXTS]
    Path("x.parquet").write_bytes(Path("x.parquet").read_bytes()[:-9])
    with pytest.raises(BackchatError, match="not a whole Parquet file"):
        read("x.parquet")


def test_replies_labelled_as_bad_are_skipped_and_parts_are_read():
    def row(answer, label):
        parts = [{"type": "text", "value": answer}, {"type": "image", "value": "a.png"}]
        messages = [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": parts}]
        return {"messages": messages, "label": label}

    dialogues, report = read(*write({"x.jsonl": dumps(row("Five", False), row("Four", True))}))
    assert [d.turns for d in dialogues] == [("2 + 2?", "Four")]
    assert report.skipped["replies labelled as bad"] == 1


@pytest.mark.parametrize("nested", [False, True])
def test_a_character_card_teaches_only_its_character(nested):
    examples = (
        "<START>\n{{user}}: Hi, {{char}}\n{{char}}: Go away, {{user}}.\nNow.\n{{user}}: Why?\n"
        "Imp: I ate {{user}}'s hat.\n<START>\n{{char}}: Alone.\n"
        "<START>\nYou: 好\n<BOT>: 我等{{user}}"
    )
    card = {"name": "Imp", "mes_example": examples, "character_book": {"name": "Lore"}}
    write({"x.json": dumps({"spec": "chara_card_v2", "data": card} if nested else card)})
    expected = [("Hi, Imp", "Go away. Now."), ("Why?", "I ate your hat."), ("好", "我等你")]
    assert pairs("x.json") == pairs("x.json", speaker="imp") == expected
    with pytest.raises(BackchatError, match="without example dialogues"):
        read(*write({"x.json": dumps({**card, "mes_example": ""})}))


ENGLISH = """“One?” asked Mr. Reed.

“Two,” said Ada, “and three.”

“Four,” he said.

Ada turned to him, and said, “Five.”

“Six,” said Ada’s aunt.

“Seven,” Ada replied.

“Eight,” said Mrs. Reed to Ada.
"""
CHINESE = """阿青问道：“一？"小白笑道：“二。”阿青见小白来了，便向小白道：“三。”
小白听了，拉住阿青，笑道："四。”那人道：“五。”
“六。”小白说。
阿青道：“七。”林小白道：“八。”"""


def test_a_novel_gives_one_characters_speeches():
    write({"en.txt": ENGLISH, "zh.txt": CHINESE})
    said = [reply for _, reply in pairs("en.txt", speaker="ada reed")]
    assert said == ["Two, and three.", "Five.", "Seven."]
    assert pairs("en.txt", speaker="Mrs. Reed") == [("Seven.", "Eight.")]
    assert [reply for _, reply in pairs("zh.txt", speaker="林小白")] == [
        "二。",
        "四。",
        "六。",
        "八。",
    ]
    assert not read("zh.txt")[1].private


def test_a_chat_full_of_quotes_is_not_taken_for_a_public_novel():
    assert read(*write({"x.txt": lines("{n}: she said “{t}”")}))[1].private


@pytest.mark.parametrize(
    "texts",
    [
        {"x.txt": "=====\nGuild: Club\nChannel: chat\n=====\n\n[1/3/2024 9:00 AM] al\nHi\n"},
        {"x.txt": lines("{n} — Today at 9:0{i} AM\n{t}")},
        {"x.csv": 'AuthorID,Author,Date,Content\n"1","al","2024","Hi"'},
        {"x.csv": "ID,Timestamp,Contents,Attachments\n1,2024,Hi,"},
        {"x.json": dumps({"guild": {"id": "1"}, "messages": []})},
        {"x.json": dumps([{"ID": 1, "Timestamp": "2024", "Contents": "Hi"}])},
        {"x.html": '<div class="chatlog__message">Hi</div>'},
    ],
)
def test_discord_is_refused_by_name_however_it_is_offered(texts):
    (name,) = write(texts)
    write({f"folder/{name}": texts[name]})
    for path, format in [(name, None), (name, "text"), ("folder", None)]:
        with pytest.raises(BackchatError, match=r"a Discord export.*terms forbid"):
            read(path, format=format)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"chat/messages.html": "<title>Exported Data</title>"}, "Telegram's HTML export"),
        ({"chat/x.yml": "conversations:\n- - a\n  - b\x01"}, "line 3 holds the control character"),
    ],
)
def test_a_refusal_names_its_cause(texts, cause):
    write(texts)
    with pytest.raises(BackchatError, match=cause):
        read("chat")


def test_yaml_keeps_a_number_sign_and_subtitles_lose_cue_names_and_notes():
    write({"x.yml": "conversations:\n- - Which? # a comment\n  - Seat #2 there"})
    assert turns("x.yml") == [["Which?", "Seat #2 there"]]
    cues = "WEBVTT\n\nc-1\n00:01.000 --> 00:02.000\nUp?\n\nNOTE x\ny\n\n"
    cues += "c-2\n00:02.000 --> 00:03.000\nNo."
    assert turns(*write({"x.vtt": cues}, "utf-32")) == [["Up?", "No."]]


@pytest.mark.parametrize("accents", [1, 3, 300])
def test_one_damaged_byte_costs_only_its_row(accents):
    rows = [f"Q{i}?,I don{'’' if i < accents else ''}t {i}\n".encode() for i in range(300)]
    Path("x.csv").write_bytes(b"".join([*rows, b"Bad?,b\xe9d\n"]))
    found = pairs("x.csv")
    assert (len(found), found[0]) == (300, ("Q0?", "I don’t 0"))


def test_a_few_questions_with_many_answers_are_not_names():
    rows = [("hi", "Hello"), ("bye", "Later"), ("hi", "Hey"), ("bye", "See you")]
    assert pairs(*write({"x.csv": "\n".join(map(",".join, rows))})) == rows


def test_a_second_column_of_names_is_refused():
    with pytest.raises(BackchatError, match=r"names or labels, not answers.*'speaker' and 'text'"):
        read(*write({"x.tsv": lines("{t}\t{n}")}))


@pytest.mark.parametrize(
    ("labels", "kept"), [(("False", "True"), ["Six."]), ("01", ["Six."]), ("02", ["Five.", "Six."])]
)
def test_a_table_skips_the_replies_that_it_labels_as_wrong(labels, kept):
    table = "context,response,label\n2+2?,Five.,{}\n3+3?,Six.,{}".format(*labels)
    assert [reply for _, reply in pairs(*write({"x.csv": table}))] == kept


def test_a_reply_without_weight_is_only_context():
    roles = [{"role": "user"}, {"role": "assistant", "weight": 0}, {"role": "user"}]
    messages = [r | {"content": t} for r, t in zip([*roles, {"role": "bot"}], TEXTS, strict=True)]
    assert pairs(*write({"x.jsonl": dumps({"messages": messages})})) == [tuple(TEXTS[2:])]


def test_a_history_may_be_a_list_of_messages():
    history = [{"role": "user", "content": TEXTS[0]}, {"role": "assistant", "content": TEXTS[1]}]
    row = {"query": TEXTS[2], "response": TEXTS[3], "history": history}
    assert turns(*write({"x.jsonl": dumps(row)})) == [TEXTS]


def test_faces_and_dots_that_come_again_are_turns():
    said = ["Hi", "...", "Well?", "^_^", "What?", "...", "Say it", "^_^"]
    assert turns(*write({"x.txt": "\n".join(said)})) == [said]


def test_a_broken_first_line_does_not_hide_a_table_of_messages():
    dialogues, report = read(*write({"x.jsonl": "// exported\n" + dumps(*ROWS)}))
    assert ([list(d.turns) for d in dialogues], report.broken_rows) == ([TEXTS], 1)


def test_a_short_row_above_an_unknown_header_is_only_broken():
    assert pairs(*write({"x.csv": "```\nMessage,Reply text\nRain?,No.\n```"})) == [("Rain?", "No.")]


def test_a_notice_is_known_with_its_accents_apart():
    chat = lines("1.3.24, 9:0{i} - {n}: {t}").replace(
        "Barely.", "Diese Nachricht wurde gelo\u0308scht"
    )
    assert pairs(*write({"x.txt": chat})) == [tuple(TEXTS[2:])]
