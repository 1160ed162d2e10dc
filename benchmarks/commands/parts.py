"""What is timed. Nothing here loads torch, since a child's peak memory counts its parent's."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import get_args

from benchmarks.commands import inputs
from benchmarks.commands.bench import Bench
from engine.checkpoints.runs import running
from engine.model.config import Method
from training.recipes import SHIPPED

_PATIENCE_SECONDS = 120


def _corpus(bench: Bench, pairs: int) -> Path:
    return bench.file(f"{pairs}.jsonl", inputs.dialogues, pairs)


def start(bench: Bench) -> None:
    bench.run("--help", "--help")
    opening = bench.folder / "opening.txt"
    opening.write_text("What did you do at the weekend?\n")
    bench.run("chat, until its first reply", "chat", stdin=opening, watch=_first_line)


def _first_line(lines: Iterator[str]) -> str | None:
    return "" if next(lines, None) else None


def _prepared(bench: Bench, pairs: int) -> Path:
    out = bench.folder / f"prepared-{pairs}"
    if not out.exists():
        bench.run(f"prepare, {pairs:,} pairs", "prepare", _corpus(bench, pairs), "--out", out)
    return out


def prepare(bench: Bench) -> None:
    for pairs in bench.sizes(5000, 100_000):
        _prepared(bench, pairs)


def _steps(bench: Bench, started: float, lines: Iterator[str]) -> str | None:
    """The time until the first step, and the rate that the run itself then reports."""
    if not any(line.startswith("Training on") for line in lines):
        return None
    first_step, rate = time.monotonic(), None
    while time.monotonic() - first_step < (bench.seconds if rate else _PATIENCE_SECONDS):
        time.sleep(0.1)
        rate = next((status.pairs_per_second for status in running(bench.home)), rate)
    return f"start-up {first_step - started:.1f} s, then {rate:,.0f} pairs/s" if rate else None


def recipes(bench: Bench) -> None:
    for pairs in bench.sizes(5000, 20_000):
        folder = _prepared(bench, pairs)
        for recipe in SHIPPED:
            arguments = "train", folder, "--name", "timed", "--recipe", recipe
            endless = "--set", "steps=1_000_000_000"
            watch = partial(_steps, bench, time.monotonic())
            bench.run(f"train {recipe}, {pairs:,} pairs", *arguments, *endless, watch=watch)
            shutil.rmtree(bench.home / "runs")


def writer(bench: Bench) -> None:
    for words in bench.sizes(10_000, 100_000):
        novel, name = bench.file(f"{words}.txt", inputs.novel, words), f"writer{words}"
        label = f"writer train --minutes 0.5, {words:,} words"
        bench.run(label, "writer", "train", novel, "--name", name, "--minutes", 0.5)
    for words in bench.sizes(10, 100):
        bench.run(f"writer write, {words:,} words", "writer", "write", name, "你", "--words", words)


def evaluate(bench: Bench) -> None:
    for pairs in bench.sizes(50, 500):
        bench.run(f"eval, {pairs:,} pairs", "eval", "starter", _corpus(bench, pairs), "--json")


def reply(bench: Bench) -> None:
    for lines in bench.sizes(1, 50):
        contexts = bench.file(f"{lines}.contexts", inputs.dialogues, lines, 1)
        for method in get_args(Method):
            label = f"reply --decode {method}, {lines:,} lines"
            bench.run(label, "reply", "--decode", method, "--seed", 0, stdin=contexts)


PARTS = {
    "start": start,
    "prepare": prepare,
    "recipes": recipes,
    "writer": writer,
    "eval": evaluate,
    "reply": reply,
}
