import os
import subprocess
import sys
from functools import partial

import pytest

from engine.errors import BackchatError
from tests.support import toy
from training.data import chunks
from training.data.dialogues import Dialogue
from training.runs import planning
from training.runs.run import Run


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(chunks, "_SERIAL_SECONDS", 0)
    monkeypatch.setattr(chunks, "_CHUNK", 7)


@pytest.mark.parametrize("tokenizer", ["subword", "word"])
def test_several_processes_tokenise_as_one_does(home, monkeypatch, capsys, tokenizer):
    dialogues = [*toy.dialogues("Ahoy", 100), Dialogue.of(["Say it", "Oh shit"])]
    recipe, found = {**toy.RECIPE, "text": {"tokenizer": tokenizer}}, []
    monkeypatch.setattr("training.runs.pipeline._fit_and_publish", lambda *_: None)
    for cores, chunk in ((1, 1000), (2, 7)):
        monkeypatch.setattr(planning.torch, "get_num_threads", lambda cores=cores: cores)
        monkeypatch.setattr(chunks, "_CHUNK", chunk)
        toy.train(home, f"on{cores}", dialogues, recipe)
        run = Run(home, f"on{cores}")
        files = sorted(set(run.state.iterdir()) - {run.state / "save.pt"})
        found.append([capsys.readouterr().out, *(file.read_bytes() for file in files)])
    assert found[0] == found[1]
    assert "1 on the block list" in found[0][0]


def test_results_keep_their_order_and_little_is_read_ahead():
    numbers = iter(range(700))
    sums = chunks.map_chunks(sum, numbers, 2)
    assert next(sums) == sum(range(7))
    assert numbers.__length_hint__() > 600
    assert list(sums) == [sum(range(n, n + 7)) for n in range(7, 700, 7)]


def test_a_process_that_dies_gives_one_line():
    with pytest.raises(BackchatError, match="died"):
        list(chunks.map_chunks(partial(max, key=os._exit), [1, 1], 2))


def test_no_process_outlives_a_parent_that_is_killed():
    script = (
        "import itertools, time; from training.data import chunks\n"
        "chunks._SERIAL_SECONDS = 0\n"
        "for _ in chunks.map_chunks(sum, itertools.count(), 2):\n"
        "    print(flush=True); time.sleep(99)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.stdout.readline() == b"\n"
        parent.kill()
        parent.communicate(timeout=60)  # which ends only when all that share the pipe have
