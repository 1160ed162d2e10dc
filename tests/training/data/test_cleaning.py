from collections import Counter

import pytest

from engine.errors import BackchatError
from tests.support.corpora import dumps, pairs, read, write
from training.data.cleaning import normalise, without_contacts


def test_normalising_keeps_chinese_punctuation_and_emoji():
    assert (
        normalise("\ufeff你好，（ｏｋ）？\u3000cafe\u0301\t👩\u200d💻\u200b\n")
        == "你好，（ｏｋ）？ café 👩\u200d💻"
    )


@pytest.mark.parametrize(
    "contact",
    [
        *["a.b+c@mail.example.org", "https://example.org/a?b=1#c", "www.example.de", "t.me/x"],
        *["example.com/a", "+44 20 7946 0958", "(202) 555-0143", "555-0143", "13812345678"],
        *["138 1234 5678", "010-12345678", "2025550143"],
    ],
)
def test_contacts_are_removed(contact):
    removed = Counter()
    assert without_contacts(f"Try {contact} today", removed) == "Try today"
    assert without_contacts(f"请找{contact}谢谢", removed) == "请找 谢谢"
    assert removed.total() == 2


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-02 10:30",
        "01.02.2024",
        "$1,000,000,000",
        "1914-1918",
        "23333333333",
        "3.141592653",
        "@ann e.g. So.Come",
    ],
)
def test_other_numbers_and_dots_stay(text):
    assert without_contacts(text, Counter()) == text


def test_contacts_can_be_kept():
    write({"x.txt": "a\nb\nhttps://example.org\nc\nd"})
    assert pairs("x.txt") == [("a", "b"), ("c", "d")]
    assert len(pairs("x.txt", keep_contacts=True)) == 4


@pytest.mark.parametrize(
    ("text", "expected", "count"),
    [
        ('<b>Up?</b>&nbsp;Al &amp; <a href="x">I</a>.<br/>Yes', "Up? Al & I. Yes", 7),
        ("{face:12}早呀{br}好{r+}[CQ:at,qq=1]", "早呀 好", 4),
        ("Use <b> if a<b and c>d, R&D; {x}", "Use <b> if a<b and c>d, R&D; {x}", 0),
    ],
)
def test_html_and_template_codes_are_removed_and_counted(text, expected, count):
    dialogues, report = read(*write({"x.jsonl": dumps(["Hi", text])}))
    assert (dialogues[0].turns[1], report.removed.total()) == (expected, count)


@pytest.mark.parametrize(
    ("text", "wrong"),
    [("你好吗", "latin-1"), ("I don’t", "cp1252"), ("café", "latin-1"), ("今天天气", "gbk")],
)
def test_text_that_was_encoded_twice_is_never_learned(text, wrong):
    row = dumps(["Hi", text.encode().decode(wrong)])
    with pytest.raises(BackchatError, match="encoded twice"):
        read(*write({"x.jsonl": row}))
    good = [[text, "“Café…” SÃO"], ["Spaß“", "oublié\xa0»"]]
    report = read(*write({"x.jsonl": row + dumps(*good)}))[1]
    assert (report.kept, report.dropped["encoded twice"]) == (2, 1)
