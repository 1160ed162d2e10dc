import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from engine.errors import BackchatError
from tests.support.command import backchat, one_line_error
from tests.support.corpora import count_pairs, dumps, numbered, run, splits, write
from training.data.cleaning import PrepareOptions
from training.data.corpus import CorpusFiles, gather

EXPORT = "".join(f"1/2/24, 9:{i:02} - {'Ann' if i % 2 else 'Bo'}: line {i}\n" for i in range(40))
CONV = "".join(f"E\nM q{i}\nM a{i}\n" for i in range(40))


def test_an_export_stays_private_wherever_its_files_go():
    run(*write({"chat.txt": EXPORT}))
    assert not any(path.stat().st_mode & 0o077 for path in [Path("out"), *Path("out").iterdir()])
    shutil.copy("out/train.jsonl", "copy.jsonl")
    write({"own/train.jsonl": numbered(9), "own/meta.json": '{"private": true}'})
    for number, name in enumerate(["chat.txt", "out", "copy.jsonl", "own", "own/train.jsonl"]):
        corpus = gather(CorpusFiles([Path(name)]), Path(f"scratch{number}"))
        assert corpus.private
        assert name.startswith("own") or "must agree" in corpus.notes[-1]
        assert run(name, out=f"again{number}").private


def is_private(*names, valid=None, **options):
    files = CorpusFiles([*map(Path, names)], valid and Path(valid), PrepareOptions(**options))
    return gather(files, Path(tempfile.mkdtemp(dir="."))).private


def test_data_is_private_unless_all_of_it_is_in_a_published_layout():
    write({"x.conv": CONV, "x.jsonl": numbered(40), "chat.txt": EXPORT.replace("line", "“a.”")})
    run("x.conv", out="public")
    run("public/train.jsonl", out="again")
    for name in ("x.conv", "public", "public/train.jsonl", "again"):
        assert not is_private(name)
        assert not is_private(name, valid="public/valid.jsonl")
        assert is_private(name, "x.jsonl")
        assert is_private(name, valid="x.jsonl")
    assert is_private("chat.txt", format="novel")


@pytest.mark.parametrize("split", ["train", "valid"])
def test_lines_added_to_a_public_folder_make_it_private(split):
    run(*write({"x.conv": CONV}))
    with Path(f"out/{split}.jsonl").open("a") as joined:
        joined.write(numbered(1))
    assert is_private("out")


@pytest.mark.parametrize(("name", "private"), [("x.conv", False), ("x.jsonl", True)])
def test_a_folder_of_an_older_release_is_judged_by_the_formats_that_it_read(name, private):
    write({"x.conv": CONV, "x.jsonl": numbered(40)})
    run(name)
    meta = json.loads(Path("out/meta.json").read_bytes())
    del meta["report"]["inputs"][0]["published"]
    write({"out/meta.json": json.dumps({**meta, "private": False})})
    assert is_private("out") == private


def test_gather_uses_a_prepared_folder_as_it_is_beside_raw_files():
    write({"x.jsonl": numbered(100), "y.txt": "a\nb\n\nc\nd"})
    run("x.jsonl")
    corpus = gather(CorpusFiles([Path("out"), Path("y.txt")]), Path("scratch"))
    train, valid, _ = splits()
    assert list(corpus.train)[:-1] == train == list(corpus.train)[:-1]
    assert list(corpus.valid)[:-1] == valid
    assert (corpus.sources, corpus.private) == (["x.jsonl", "y.txt"], True)
    write({"out/meta.json": '{"format": 2}'})
    with pytest.raises(BackchatError, match="newer backchat"):
        gather(CorpusFiles([Path("out")]), Path("scratch"))


def test_a_given_validation_file_turns_splitting_off():
    write({"d/train.jsonl": numbered(100), "d/valid.jsonl": dumps(*[["x", "y"]] * 30)})
    write({"d/test.jsonl": dumps(["never", "read"])})
    for corpus in (
        gather(CorpusFiles([Path("d/train.jsonl")], Path("d/valid.jsonl")), Path("one")),
        gather(CorpusFiles([Path("d")]), Path("two")),
    ):
        assert (count_pairs(corpus.train), count_pairs(corpus.valid)) == (100, 30)


def test_a_speaker_can_be_chosen_after_preparing():
    run(*write({"chat.txt": EXPORT}))
    corpus = gather(
        CorpusFiles([Path("out")], options=PrepareOptions(speaker="ann")), Path("scratch")
    )
    assert {d.speakers[i] for d in [*corpus.train, *corpus.valid] for i in d.learn} == {"Ann"}
    with pytest.raises(BackchatError, match="choose one of"):
        gather(CorpusFiles([Path("out")], options=PrepareOptions(speaker="Cy")), Path("scratch"))


def test_a_single_pair_trains_without_the_readers_libraries():
    write({"x.jsonl": numbered(1)})
    code = (
        "import sys; sys.modules.update(ijson=None, pysubs2=None, yaml=None, torch=None)\n"
        "from pathlib import Path; from training.data.corpus import CorpusFiles, gather\n"
        "c = gather(CorpusFiles([Path('x.jsonl')]), Path('s'))\n"
        "assert list(c.train) == list(c.valid) != []"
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
