import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import pytest

from engine.errors import BackchatError
from engine.text import files
from tests.support.corpora import dumps, pairs, read, turns, write
from training.data.readers.formats import PUBLISHED
from training.data.readers.novel import prose


def cornell(*rows):
    return "".join(" +++$+++ ".join(row) + "\n" for row in rows)


A, B, C, D = "今天天气怎么样？", "很好，我们出去走走吧。", "How are you?", "Fine, thanks."
TWO = [[A, B], [C, D]]
ROLES = [[{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in TWO]
SHAREGPT = [[{"from": "human", "value": q}, {"from": "gpt", "value": a}] for q, a in TWO]
UTTERANCES = [
    {"id": i, "conversation_id": 0, "text": text, "reply-to": parent}
    for i, text, parent in [(2, B, 1), (1, A, None), (4, D, 3), (3, C, None)]
]
CORNELL = {
    "movie_lines.txt": cornell(
        *[(f"L{i}", "u0", "m0", "ANN", text) for i, text in enumerate([A, B, C, D])]
    ),
    "movie_conversations.txt": cornell(
        ("u0", "u1", "m0", "['L0', 'L1']"), ("u0", "u1", "m0", "['L2', 'L3']")
    ),
}
SAMPLES = [
    ("cornell", CORNELL),
    ("convokit", {"utterances.jsonl": dumps(*UTTERANCES)}),
    ("convokit", {"utterances.json": dumps(UTTERANCES)}),
    ("dailydialog", {"d.txt": f"{A} __eou__ {B} __eou__\n{C} __eou__ Fine , thanks . __eou__\n"}),
    ("conv", {"x.txt": f"E\nM {A}\nM {B}\nE\nM {C}\nM {D}"}),
    ("parallel", {"question.txt": f"{A}\n{C}\n\n", "answer.txt": f"{B}\n{D}"}),
    ("jsonl", {"x.jsonl": dumps(TWO[0], {"turns": TWO[1]})}),
    ("jsonl", {"x.json": dumps(*[{"messages": messages} for messages in ROLES])}),
    ("jsonl", {"x.txt": dumps(*[{"prompt": q, "completion": a} for q, a in TWO])}),
    ("json", {"x.json": dumps(TWO)}),
    ("json", {"x.jsonl": dumps(TWO, indent=1)}),
    ("json", {"x.json": dumps({"train": TWO[:1], "test": TWO[1:]}, indent=0)}),
    ("json", {"x.json": dumps([{"id": 1, "conversations": turns} for turns in SHAREGPT])}),
    ("json", {"x.json": dumps([{"instruction": q, "input": "", "output": a} for q, a in TWO])}),
    ("csv", {"x.csv": f'{A},{B}\n,\n{C},"{D}"\n'}),
    ("csv", {"x.csv": f"sep=;\nOur FAQ;;\nid;Answer;Question\n1;{B};{A}\n2;{D};{C}\n"}),
    ("tsv", {"x.txt": f"{A}\t{B}\t\n{C}\t{D}\t\n"}),
    ("yaml", {"x.yml": f"categories:\n- a\nconversations:\n- - {A}\n  - {B}\n- - {C}\n  - {D}\n"}),
    ("text", {"x.txt": f"{A}\n{B}\n \n\n{C}\n{D}"}),
    ("text", {"x.txt": f"Q: {A}\nA: {B}\n\nQ: {C}\nA: {D}"}),
    (
        "subtitles",
        {
            "x.srt": f"1\n00:00:01,000 --> 00:00:02,000\n- {A}\n- {B}\n\n"
            f"2\n00:01:00,000 --> 00:01:01,000\n[sighs]\n<i>{C}</i>\n\n"
            "3\n00:01:01,000 --> 00:01:02,000\nFine,\n\n4\n00:01:02,000 --> 00:01:03,000\nthanks.\n"
        },
    ),
]


@pytest.mark.parametrize(("format", "texts"), SAMPLES)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("gbk", "\r")],
)
def test_each_format_is_recognised_however_it_was_saved(format, texts, encoding, newline):
    names = write({name: text.replace("\n", newline) for name, text in texts.items()}, encoding)
    dialogues, report = read(*names)
    assert [list(dialogue.turns) for dialogue in dialogues] == TWO
    assert [one.format for one in report.inputs] == [format]
    assert (report.read, report.broken, report.private) == (2, [], format not in PUBLISHED)


@pytest.mark.parametrize(("format", "texts"), SAMPLES)
def test_each_format_reads_from_a_zip(format, texts):
    with zipfile.ZipFile("corpus.zip", "w") as archive:
        for name, text in {**texts, "README.txt": "One\nTwo", "paper.pdf": "%PDF"}.items():
            archive.writestr(f"corpus/{name}", text)
        archive.writestr("__MACOSX/corpus/x.txt", "\0" * 99)
    assert turns("corpus.zip") == TWO


@pytest.mark.parametrize(("ending", "library"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_compressed_files_read_and_cut_ones_are_refused(ending, library):
    path, packed = Path(f"x.csv.{ending}"), library.compress(f'{A},{B}\n{C},"{D}"'.encode())
    path.write_bytes(packed)
    assert turns(path) == TWO
    path.write_bytes(packed[:-9])
    with pytest.raises(BackchatError, match="Cannot read"):
        turns(path)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_file_larger_than_the_encoding_sample(monkeypatch, encoding):
    monkeypatch.setattr(files, "_SAMPLE_BYTES", 1000)
    write({"x.txt": f"{C}\n{D}\n\n" * 99 + f"{A}\n{B}\n\n" * 99}, encoding)
    assert turns("x.txt") == [[C, D]] * 99 + [[A, B]] * 99


@pytest.mark.parametrize("given", ["c", "c/movie_lines.txt", "c/movie_conversations.txt"])
def test_cornell_as_it_is_published(given):
    lines = ["Wait… <u>you</u>?", "&quot;Me&quot;\tagain.", "", "So…", "It’s late."]
    texts = {
        "c/movie_lines.txt": cornell(*[(f"L{i}", "u", "m", "AL", t) for i, t in enumerate(lines)]),
        "c/movie_conversations.txt": cornell(("u", "u", "m", str([f"L{i}" for i in range(6)]))),
        "c/movie_titles_metadata.txt": cornell(*[("m0", "a", "1999", "6", "9", "['war']")] * 2),
    }
    write(texts, "cp1252")
    assert turns(given) == [["Wait… you?", '"Me" again.'], ["So…", "It’s late."]]
    report = read(given)[1]
    assert (report.read, report.broken[0].problem) == (2, "L5 is not in movie_lines.txt")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"x.conv": "E\nM 你/好/\nM 1///2/个/\n"}, ["你好", "1/2个"]),
        ({"x.conv": "E\nM {\\a6}血压是 90/50\nM 别急 慢慢来\n"}, ["血压是 90/50", "别急 慢慢来"]),
        ({"x.json": '[["买 了 2 1 个 ？", "是 啊"]]'}, ["买了21个？", "是啊"]),
        (
            {
                "t_post": "# 晚安 # 【 图 】 我们 喜欢 New York 。 （ 来自 ： 网络 ） alink",
                "t_response": "我 也 是 （ 真 的 ） 「 转 」",
            },
            ["我们喜欢New York。", "我也是（真的）"],
        ),
        ({"q.txt": "Is #1 or #2 free?", "a.txt": "No"}, ["Is #1 or #2 free?", "No"]),
        (
            {"x.txt": 'I ’ m " out " .__eou__ It costs $ 5 , sir.Sorry ! __eou__'},
            ['I\'m "out".', "It costs $5, sir. Sorry!"],
        ),
        ({"x.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n-好 -Q&amp;A"}, ["好", "Q&A"]),
        ({"x.yml": "conversations:\n- [10:30, yes]"}, ["10:30", "yes"]),
        ({"x.tsv": '"Hi," he said\t"Bye'}, ['"Hi," he said', '"Bye']),
        ({"x.csv": 'User,Bot\n"Two\nlines","A ""b"""'}, ["Two lines", 'A "b"']),
        ({"x.txt": "Note: it is late\nAgain: go"}, ["Note: it is late", "Again: go"]),
        ({"x.json": dumps({"messages": ROLES[0]}, indent=1)}, [A, B]),
    ],
)
def test_a_format_loses_its_markup_and_nothing_else(texts, expected):
    assert turns(*write(texts)) == [expected]


def test_only_the_assistant_is_learned():
    system = {"role": "system", "content": "Be brief"}
    parts = {"role": "assistant", "content": [{"type": "text", "text": "Bye."}, {"type": "image"}]}
    write({"x.jsonl": dumps({"messages": [system, *ROLES[0], *ROLES[1], parts]})})
    assert pairs("x.jsonl") == [(A, B), (C, f"{D} Bye.")]


@pytest.mark.parametrize(
    ("name", "text", "places"),
    [
        ("x.jsonl", '["a","b"]\n["x",\n\n{"y":1}\n["c","d"]', ["line 2", "line 4"]),
        ("x.json", '[["a","b"],["x",1],["c","d"]]', ["item 2 of the list"]),
        ("x.tsv", "a\tb\nx\n\tx\ty\nc\td", ["line 2", "line 3"]),
        ("x.csv", 'a,b\nx,"open\nc,d\nx,y,z', ["line 2", "line 4"]),
        ("x.conv", "E\nM a\nM b\nstray\nM c\nM d", ["line 4"]),
        ("x.yml", "conversations:\n- [a, b]\n- [x, y: z]\n- [c, d]", ["item 2 of conversations"]),
    ],
)
def test_a_broken_row_is_located_and_costs_only_itself(name, text, places):
    write({name: text})
    assert pairs(name) == [("a", "b"), ("c", "d")]
    assert [row.place for row in read(name)[1].broken] == places


def test_a_cue_with_broken_times_is_not_taken_for_speech():
    cues = [f"{i}\n0:00:0{i},000 --> 0:00:0{i},900\n{text}.\n\n" for i, text in enumerate("ABXYCD")]
    write({"x.srt": "".join(cues).replace("03,000", "0x")})
    assert pairs("x.srt") == [("A.", "B."), ("C.", "D.")]
    assert read("x.srt")[1].broken[0].place == "after 0:00:02"


def test_a_bad_byte_in_utf_8_costs_only_its_turn():
    Path("x.txt").write_bytes("你今天好吗\n我很好谢谢\nx".encode() + b"\xff\nc\nd")
    assert pairs("x.txt") == [("你今天好吗", "我很好谢谢"), ("c", "d")]
    report = read("x.txt")[1]
    assert (report.dropped["undecodable"], report.broken[0].place) == (2, "line 3")


def test_a_stray_byte_in_ascii_is_a_windows_1252_letter_unless_an_encoding_is_named():
    Path("x.txt").write_bytes(b"Hello\nHi there\nA caf\xe9?\nYes\nGood")
    assert turns("x.txt") == [["Hello", "Hi there", "A café?", "Yes", "Good"]]
    assert turns("x.txt", encoding="utf-8") == [["Hello", "Hi there"], ["Yes", "Good"]]


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        ({"x.txt": " \n"}, {}, "is empty"),
        ({"x.txt": "\0\1" * 50}, {}, "is not text"),
        ({"x.txt": "alone"}, {}, "No pairs are left of x.txt (read as text)"),
        ({"x.xlsx": "PK"}, {}, "save it as CSV"),
        ({"x.zip": "PK"}, {}, "not a zip file"),
        ({"x.json": '[["a","b"],["c"'}, {}, "is not valid JSON"),
        ({"x.json": "[" * 9999}, {}, "nested over 50"),
        ({"x.yml": "[" * 60 + "]" * 60}, {}, "nested over 50"),
        ({"x.yml": "conversations:\n- - a\n\t- b"}, {}, "line 3 is not valid YAML"),
        ({"x.csv": "1,a,b\n2,c,d"}, {}, "names the columns"),
        ({"x.csv": "Hi;Hello, you"}, {}, "could be the separator"),
        ({"x.srt": "words"}, {}, "is not subtitles"),
        ({"q.txt": "a\nb", "a.txt": "c"}, {}, "same number of lines"),
        ({"x.txt": CORNELL["movie_lines.txt"]}, {}, "put movie_conversations.txt beside it"),
        ({"x.txt": "a\nb"}, {"format": "parallel"}, "name two files"),
        ({"x.txt": "a\nb"}, {"format": "xml"}, "choose one of cornell"),
        ({"x.txt": "a\nb"}, {"encoding": "rot13"}, "is not an encoding"),
    ],
)
def test_an_unreadable_file_is_refused_in_one_line(texts, options, expected):
    with pytest.raises(BackchatError) as caught:
        read(*write(texts), **options)
    assert expected in str(caught.value)
    assert "\n" not in str(caught.value)
    assert not Path("out").exists()


def test_any_two_files_can_be_declared_parallel():
    assert turns(*write({"one": f"{A}\n{C}", "two": f"{B}\n{D}"}), format="parallel") == TWO


NARRATION = "The rain went on, and nobody in the house had anything to say about\n" * 3
ENGLISH = f"""A header with “no dialogue.” “None.”
*** START OF THE PROJECT GUTENBERG EBOOK RAIN ***

“If it rains,” said the keeper, who had been at the window since
noon, “we shall stay at the so-called inn.”

“I _never_ stay,” she said of the “inn” in a voice that he had not
heard before. “It is damp.

“And it is dear.”

{NARRATION}
“Tea?”

“Please.”

*** END OF THE PROJECT GUTENBERG EBOOK RAIN ***
“Donate.”
"""


@pytest.mark.parametrize("marks", ["“”", '""', "‘’"])
def test_an_english_novel(marks):
    write({"x.txt": ENGLISH.translate(str.maketrans("“”", marks))})
    assert turns("x.txt") == [
        [
            "If it rains, we shall stay at the so-called inn.",
            "I never stay. It is damp. And it is dear.",
        ],
        ["Tea?", "Please."],
    ]


def test_a_chinese_novel_has_several_speakers_in_a_paragraph():
    write({"x.txt": "　　掌柜道：“住店？”客人看“福”字，道：“只喝茶。”\n　　“好，”他说，“请坐。”"})
    assert turns("x.txt") == [["住店？", "只喝茶。", "好，请坐。"]]


def test_prose_joins_hard_wraps_only():
    full = "山下有一间小小的茶馆开了许多年了"
    write({"en": ENGLISH, "wrapped": f"　　{full}\n{full}。\n　　完。", "zh": f"{full}。\n完。"})
    english = list(prose(Path("en")))
    assert "at the window since noon" in english[0]
    assert (len(english), english[-1]) == (6, "“Please.”")
    assert list(prose(Path("wrapped"))) == [f"{full}{full}。", "完。"]
    assert list(prose(Path("zh"))) == [f"{full}。", "完。"]
