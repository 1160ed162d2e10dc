import json
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.errors import BackchatError
from tests.support.command import backchat, one_line_error
from tests.support.corpora import dumps, pairs, write
from training.data.corpus import gather
from training.data.dialogues import parse_dialogues
from training.data.prepare.clean import normalise, without_contacts
from training.data.prepare.collect import Options
from training.data.prepare.folder import SPLITS
from training.data.prepare.run import prepare

EXPORT = "".join(f"1/2/24, 9:{i:02} - {'Ann' if i % 2 else 'Bo'}: line {i}\n" for i in range(40))


def run(*names, out="out", **options):
    return prepare([Path(name) for name in names], Path(out), Options(**options))


def count_pairs(dialogues):
    return sum(len(dialogue.learn) for dialogue in dialogues)


def splits(out="out"):
    texts = [Path(out, name).read_text("utf-8").split("\n") for name in SPLITS]
    return [list(parse_dialogues(lines, out)) for lines in texts]


def learned(dialogues):
    return [(d.turns[i - 1], d.turns[i]) for d in dialogues for i in d.learn]


def numbered(count):
    return dumps(*[[f"q{i}", f"a{i}"] for i in range(count)])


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


def test_one_reply_to_everything_is_capped_and_reported():
    rows = [[f"q{i}", "^_^" if i < 120 else chr(0x1F400 + i)] for i in range(200)]
    report = run(*write({"x.jsonl": dumps(*rows, ["Q0!", "^_^"])}))
    assert +report.dropped == {"duplicate": 1, "reply too common": 100}
    assert report.capped == {"^_^": 120}
    assert Counter(a for split in splits() for _, a in learned(split))["^_^"] == 20
    assert "'^_^' 120" in "".join(report.lines())
    assert run("x.jsonl", reply_cap=500).kept == 200


TURNS = st.sampled_from([*"abcdefgh", "", "www.example.org", "x" * 2001, "\ufffd"])


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(TURNS, max_size=12), max_size=12))
def test_every_pair_is_accounted_for_and_none_is_invented_or_leaks(rows):
    rows = [*rows, ["y", "z"]]
    report = run(*write({"x.jsonl": dumps(*rows)}))
    adjacent = [pair for row in rows for pair in pairwise(row) if all(pair)]
    kept = [pair for split in splits() for pair in learned(split)]
    assert report.read == len(adjacent) == len(kept) + report.dropped.total()
    assert sorted(kept) == sorted({p for p in adjacent if set(p) <= set("abcdefghyz")})
    assert list(report.pairs.values()) == [count_pairs(split) for split in splits()]
    assert report.pairs["train"]
    assert {p for split in splits() for d in split for p in pairwise(d.turns)} <= set(adjacent)


def test_held_out_dialogues_are_whole_and_not_even_context_elsewhere():
    rows = [[f"{i}{turn}" for turn in "abc"] for i in range(200)]
    near_copies = [[*row, f"{row[0]} more"] for row in rows[:150]]
    run(*write({"x.jsonl": dumps(*rows, *near_copies)}))
    train, valid, test = ({p for d in split for p in pairwise(d.turns)} for split in splits())
    assert 27 <= len(valid) <= 29
    assert 27 <= len(test) <= 29
    assert len(train | valid | test) == len(train) + len(valid) + len(test)


@pytest.mark.parametrize("length", [3, 60, 1000])
def test_one_long_dialogue_loses_no_pair_and_gives_a_validation_split(length):
    lines = [f"line {i}" for i in range(length)]
    corpus = gather([Path(*write({"x.txt": "\n".join(lines)}))], Path("scratch"))
    assert sorted(learned(corpus.train) + learned(corpus.valid)) == sorted(pairwise(lines))
    assert 0 < count_pairs(corpus.valid) <= max(1, length / 10)


def test_preparing_again_gives_the_same_and_spares_other_files():
    write({"data/x.jsonl": numbered(50), "data/notes.md": "mine"})
    run("data", out="data")
    first = {path: path.read_bytes() for path in Path("data").iterdir()}
    run("data", out="data")
    assert {
        path: path.read_bytes() for path in Path("data").iterdir() if path.name != "meta.json"
    }.items() <= first.items()
    with pytest.raises(BackchatError, match="would overwrite"):
        run("data/train.jsonl", out="data")


@pytest.mark.parametrize("name", ["valid.jsonl", "meta.json"])
@pytest.mark.parametrize("prepared_before", [False, True])
def test_a_file_of_the_users_is_never_replaced(name, prepared_before):
    write({"x.jsonl": numbered(50)})
    if prepared_before:
        run("x.jsonl")
    write({f"out/{name}": "{}"})
    with pytest.raises(BackchatError, match="choose another --out"):
        run("x.jsonl")
    assert Path("out", name).read_text() == "{}"


def test_a_failure_leaves_the_old_folder_or_one_that_is_refused(monkeypatch):
    write({"x.jsonl": numbered(50), "bad.json": '[["a","b"],'})
    run("x.jsonl")
    before = splits()
    with pytest.raises(BackchatError):
        run("bad.json")
    assert (splits(), len(list(Path("out").iterdir()))) == (before, 4)

    def failing(path, target, replace=Path.replace):
        if path.name == "valid.jsonl":
            raise OSError(28, "No space left on device")
        replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        with pytest.raises(BackchatError, match="No space left"):
            run("x.jsonl")
    with pytest.raises(BackchatError, match="was interrupted"):
        gather([Path("out")], Path("scratch"))
    assert run("x.jsonl").kept == 50


def test_an_export_stays_private_wherever_its_files_go():
    run(*write({"chat.txt": EXPORT}))
    assert not any(path.stat().st_mode & 0o077 for path in [Path("out"), *Path("out").iterdir()])
    shutil.copy("out/train.jsonl", "copy.jsonl")
    write({"own/train.jsonl": numbered(9), "own/meta.json": '{"private": true}'})
    for number, name in enumerate(["chat.txt", "out", "copy.jsonl", "own", "own/train.jsonl"]):
        corpus = gather([Path(name)], Path(f"scratch{number}"))
        assert corpus.private
        assert "must agree" in corpus.notes[-1]
        assert run(name, out=f"again{number}").private


def test_an_export_joined_to_a_public_folder_makes_it_private():
    run(*write({"chat.txt": EXPORT}))
    run(*write({"x.jsonl": numbered(40) + '\n["Is it", "private"]'}), out="public")
    assert not gather([Path("public")], Path("scratch")).private
    with Path("public/train.jsonl").open("ab") as joined:
        joined.write(Path("out/train.jsonl").read_bytes())
    assert gather([Path("public")], Path("scratch")).private


def test_gather_uses_a_prepared_folder_as_it_is_beside_raw_files():
    write({"x.jsonl": numbered(100), "y.txt": "a\nb\n\nc\nd"})
    run("x.jsonl")
    corpus = gather([Path("out"), Path("y.txt")], Path("scratch"))
    train, valid, _ = splits()
    assert list(corpus.train)[:-1] == train == list(corpus.train)[:-1]
    assert list(corpus.valid)[:-1] == valid
    assert (corpus.sources, corpus.private) == (["x.jsonl", "y.txt"], False)
    write({"out/meta.json": '{"format": 2}'})
    with pytest.raises(BackchatError, match="newer backchat"):
        gather([Path("out")], Path("scratch"))


def test_a_given_validation_file_turns_splitting_off():
    write({"d/train.jsonl": numbered(100), "d/valid.jsonl": dumps(*[["x", "y"]] * 30)})
    write({"d/test.jsonl": dumps(["never", "read"])})
    for corpus in (
        gather([Path("d/train.jsonl")], Path("one"), valid=Path("d/valid.jsonl")),
        gather([Path("d")], Path("two")),
    ):
        assert (count_pairs(corpus.train), count_pairs(corpus.valid)) == (100, 30)


def test_a_speaker_can_be_chosen_after_preparing():
    run(*write({"chat.txt": EXPORT}))
    corpus = gather([Path("out")], Path("scratch"), speaker="ann")
    assert {d.speakers[i] for d in [*corpus.train, *corpus.valid] for i in d.learn} == {"Ann"}
    with pytest.raises(BackchatError, match="choose one of"):
        gather([Path("out")], Path("scratch"), speaker="Cy")


def test_a_single_pair_trains_without_the_readers_libraries():
    write({"x.jsonl": numbered(1)})
    code = (
        "import sys; sys.modules.update(ijson=None, pysubs2=None, yaml=None, torch=None)\n"
        "from pathlib import Path; from training.data.corpus import gather\n"
        "c = gather([Path('x.jsonl')], Path('s')); assert list(c.train) == list(c.valid) != []"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_reports_in_json_whatever_the_locale():
    write({"chat.txt": EXPORT.replace("line", "你好😀")})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = backchat("prepare", "chat.txt", "--out", "out", "--json", **locale)
    report = json.loads(result.stdout)
    assert (report["read"], report["kept"], report["private"]) == (39, 39, True)
    assert "must agree" in result.stderr
    assert splits()[0][0].turns[0] == "你好😀 0"
    missing = backchat("prepare", "absent.txt", "--out", "out", check=False)
    assert "absent.txt (No such file" in one_line_error(missing)
