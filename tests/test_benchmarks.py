"""The side-by-side benchmark still runs on today's trainer and decoder. No speed is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.peers.contenders import Contender, Process
from benchmarks.peers.job import Job
from benchmarks.peers.race import race
from tests.support import toy
from training.data.dialogues import write_dialogues

ROOT = Path(__file__).parent.parent


def benchmark(tmp_path, *options):
    corpus = tmp_path / "chat.jsonl"
    write_dialogues(corpus, toy.dialogues("Ahoy", 80))
    small = ["--width", "16", "--rounds", "2", "--seconds", "0", "--cache", tmp_path]
    command = [sys.executable, "-m", "benchmarks.peers", corpus, *small, *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_we_and_the_plain_loop_train_and_decode_one_model(tmp_path):
    result = benchmark(tmp_path, "--only", "backchat,plain", "--rows", "train,batch", "--json")
    assert result.returncode == 0, result.stderr
    training, decoding = json.loads(result.stdout)["rows"]
    assert (training["task"], decoding["task"]) == ("train", "decode")
    for row in training, decoding:
        ours, plain = row["contenders"].values()
        assert ours["parameters"] == plain["parameters"]
        assert len(ours["rates"]) == len(plain["rates"]) == 2
        assert plain["we_are_faster_by"] == pytest.approx(ours["rate"] / plain["rate"])
    assert decoding["contenders"]["backchat"]["agreement"] > 0.25  # int8 turns some near-ties


def test_http_is_timed_beside_a_bare_worker(tmp_path):
    corpus = tmp_path / "chat.jsonl"
    corpus.write_text(json.dumps([f"I have {number} cats." for number in range(30)]))
    command = [sys.executable, "-m", "benchmarks.serve", corpus, "--messages=10", "--rounds=1"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout.count("over HTTP")) == (0, 2), result.stderr


def test_a_contender_that_dies_is_reported_with_its_last_words(tmp_path):
    processes = {"absent": Process(Contender("absent"))}
    results = race(processes, "train", Job(str(tmp_path)), 1, 0, print)
    assert "No module named 'benchmarks.peers.absent'" in results["absent"].error
    assert not results["absent"].rates


def test_the_commands_are_timed_through_the_real_command_line():
    command = [sys.executable, "-m", "benchmarks.commands", "start", "prepare", "--scale", "0"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows = [line.rsplit(maxsplit=3) for line in result.stdout.splitlines()[1:]]
    assert [label.split(",")[0] for label, *_ in rows] == ["--help", "chat", "prepare"]
    assert all(float(figure.replace(",", "")) > 0 for _, *figures in rows for figure in figures)


def test_the_gpu_report_keeps_each_parts_latest_run_and_names_what_failed(tmp_path):
    def gpu(*arguments):
        command = [sys.executable, "-m", "benchmarks.gpu", "--rehearse", f"--out={tmp_path}"]
        return subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)

    (tmp_path / "quality.log").write_text("An earlier run\n")
    assert "Not finished: tests" in gpu("tests", "--minutes=0").stderr
    report = (tmp_path / "report.md").read_text()
    assert report.index("Interrupted.") < report.index("An earlier run")
