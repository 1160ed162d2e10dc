import json
import random
from pathlib import Path

import pytest

from tests.support.corpora import dumps, numbered, pairs, read, run, write
from training.data.cleaning import PrepareOptions
from training.data.corpus import CorpusFiles, gather
from training.data.personal import looks_personal
from training.data.secrets.finder import SecretFinder

BEFORE, AFTER = ["Is it raining?", "Not yet."], ["Shall we walk there?", "Why not."]
ASKED = ["What is the wifi password?", "marmalade"]


def everything(corpus):
    return " ".join(turn for d in [*corpus.train, *corpus.valid] for turn in d.turns)


@pytest.mark.parametrize(
    "secret",
    [
        ASKED,
        ["whats the door code", "hang on", "ok", "4821"],
        ["wifi?", "ilovecheese"],
        ["I'll send the password in halves", "first is green", "second is teapot"],
        ["we're at 14 Alder Close"],
        ["4111 1111 1111 1111", "09/27", "318"],
        ["my ssn is 078-05-1120"],
        ["the key safe is one nine six four"],
        ["ＷｉＦｉ密码多少", "等下", "八个八"],
        ["验证码发我", "三八四九二零"],
        ["寄到文三路138号3栋502"],
        ["11010519491231002X"],
        ["netflix is purplemonkey now"],
        ["We're at 17 Marlowe, second bell"],
        ["left 12 right 30 left 7"],
        ["12345678a"],
        ["阳光新城B区6幢"],
    ],
)
def test_only_the_turns_of_a_secret_go(secret):
    dialogues, report = read(*write({"x.jsonl": dumps(BEFORE + secret + AFTER)}))
    assert [list(dialogue.turns) for dialogue in dialogues] == [BEFORE, AFTER]
    assert (report.secrets.total(), report.dropped["secret"]) == (len(secret), len(secret) + 1)
    assert f"a secret ({len(secret)})" in "\n".join(report.lines())
    assert read("x.jsonl", keep_secrets=True, keep_contacts=True)[1].kept == len(secret) + 3


@pytest.mark.parametrize(
    "text",
    [
        "It's a 5 minute walk down the road",
        "I was born in 1987, and it cost $2499",
        "See you at 10:30 on 2024-03-01",
        "My code won't compile",
        "The wifi is disappointing",
        "Thanks, 12 January.",
        "学校有3栋食堂",
        "我们坐2号线，花了3500块 2333",
    ],
)
def test_other_numbers_and_words_stay(text):
    assert not SecretFinder().find([*BEFORE, text, *AFTER])


def test_an_answer_that_comes_hours_later_or_again_is_dropped():
    said = [
        ("9:00", "Ann: Morning"),
        ("9:01", "Bo: Hello"),
        ("9:02", "Ann: whats the wifi password"),
        ("9:03", "Bo: <Media omitted>"),
        ("15:00", "Bo: marmalade"),
        ("15:01", "Ann: Shall we walk there?"),
        ("15:02", "Bo: Why not."),
        *((f"18:{i:02}", f"{'Ann' if i % 2 else 'Bo'}: Is it {i} yet?") for i in range(20)),
        ("18:30", "Bo: So did marmalade work for you"),
    ]
    write({"chat.txt": "".join(f"1/2/24, {time} - {line}\n" for time, line in said)})
    found = pairs("chat.txt")
    assert found[:2] == [("Morning", "Hello"), tuple(AFTER)]
    assert "marmalade" not in str(found)


def test_a_secret_in_overlapping_rows_or_behind_a_label_is_dropped():
    write({"x.csv": "wifi password?,one sec\none sec,marmalade\nRain?,No."})
    write({"x.txt": "Al: Rain?\nBo: No.\nAl: Here\nPassword: marmalade\nBo: Ta\nAl: Bye"})
    assert pairs("x.csv") == [("Rain?", "No.")]
    assert "marmalade" not in str(pairs("x.txt"))


def test_no_route_into_training_carries_a_secret():
    rows = dumps(*([f"Day {i}?", f"Yes {i}", *ASKED, *AFTER] for i in range(40)))
    write({"x.jsonl": rows, "clean.jsonl": numbered(40)})
    run("x.jsonl", out="kept", keep_secrets=True)
    run("x.jsonl", out="older", keep_secrets=True)
    meta = json.loads(Path("older/meta.json").read_bytes())
    del meta["without_secrets"]
    write({"older/meta.json": json.dumps(meta)})
    run("clean.jsonl", out="edited")
    write({"edited/valid.jsonl": rows})
    routes = [("x.jsonl", None), ("kept", None), ("older", None), ("edited", None)]
    routes += [("clean.jsonl", Path("x.jsonl")), ("clean.jsonl", Path("older"))]
    for number, (name, valid) in enumerate(routes):
        corpus = gather(CorpusFiles([Path(name)], valid), Path(f"scratch{number}"))
        assert "marmalade" not in everything(corpus)
        assert "Yes " in everything(corpus)
        assert any("a secret (" in note for note in corpus.notes)
    keeping = CorpusFiles([Path("kept")], options=PrepareOptions(keep_secrets=True))
    assert "marmalade" in everything(gather(keeping, Path("scratch")))


def test_a_code_is_dropped_however_it_is_put_off_and_split():
    rng = random.Random(0)
    for _ in range(200):
        code = "".join(rng.choices("0123456789", k=rng.choice([4, 6, 8])))
        cut = rng.choice([2, len(code)])
        waits = rng.choices(["one sec", "ok", "", "等一下", "why?"], k=rng.randrange(6))
        given = [rng.choice(["", " ", "-"]).join(part) for part in (code[:cut], code[cut:]) if part]
        turns = [rng.choice(["what's your pin", "门禁密码多少"]), *waits, *given]
        assert SecretFinder().find(turns).keys() >= set(range(1 + len(waits), len(turns))), turns


def test_what_looks_personal_is_listed_by_kind():
    texts = [
        "Hello",
        "the pin is 4821",
        "mail a@example.org",
        "ask Tom",
        "ask Tom",
        "my mum is ill",
    ]
    assert list(looks_personal(texts).values()) == [[text] for text in dict.fromkeys(texts[1:])]
