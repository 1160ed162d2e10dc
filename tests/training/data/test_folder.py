import signal
import subprocess
import sys
from pathlib import Path

import pytest

from engine.errors import BackchatError
from tests.support.corpora import numbered, run, splits, write
from training.data.corpus import CorpusFiles, gather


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
        gather(CorpusFiles([Path("out")]), Path("scratch"))
    assert run("x.jsonl").kept == 50


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("step", ["drop_repeats", "publish"])
def test_an_interrupted_prepare_leaves_no_folder(stop, step):
    if (stop, step) == (signal.SIGKILL, "publish"):
        step = "split"  # nothing can clean up after a kill while the files are written
    write({"x.jsonl": numbered(50)})
    code = (
        "import signal; from training.data import corpus; from backchat.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"corpus.{step} = lambda *_: signal.raise_signal({stop.value}); main()"
    )
    before = set(Path().iterdir())
    command = [sys.executable, "-c", code, "prepare", "x.jsonl", "--out", "new/out"]
    result = subprocess.run(command, capture_output=True)
    assert result.returncode in (130, -signal.SIGKILL)
    assert (set(Path().iterdir()), result.stderr) == (before, b"")
