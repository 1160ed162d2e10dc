"""Everything that needs a GPU, in order, with one report: `make gpu CORPORA=FOLDER`.

FOLDER has cornell/, dailydialog/ and lccc/, each with train, valid and test dialogue files. A part
is interrupted at its time limit; `starter` then goes on when it is run again.
"""

import os
import shlex
import signal
import subprocess
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import hardware
from engine.backends.device import pick_device
from engine.backends.hardware import avoid_triton
from engine.errors import BackchatError

_ROOT = Path(__file__).resolve().parents[1]
_SECONDS_TO_SAVE = 20


class Part(StrEnum):
    TESTS = "tests"
    STARTER = "starter"
    QUALITY = "quality"
    SPEED = "speed"


def _commands(part, corpora, out, rehearse):
    """Each is a module and its arguments."""
    device = "--device=cpu" if rehearse else "--device=cuda"
    if part == Part.TESTS:
        files = [f for f in _ROOT.glob("tests/**/test_*.py") if b"mark.cuda" in f.read_bytes()]
        names = sorted(file.relative_to(_ROOT) for file in files)
        return [["pytest", "-q", "-m", "cuda", *names]]
    if part == Part.STARTER:
        folders = f"--work={out / 'rebuild'}", f"--out={out / 'models/candidate'}"
        return [["training.starter", device, *folders, *["--steps=3"] * rehearse]]
    if corpora is None:
        raise BackchatError(f"{part} needs the corpora: make gpu CORPORA=FOLDER")
    if part == Part.QUALITY:
        length = ["--minutes=0.5"] if rehearse else ["--test"]
        return [["benchmarks.quality", corpora, device, *length]]
    train, valid = (
        next(corpora.glob(f"{name}.jsonl*"), corpora / f"{name}.jsonl")
        for name in ("cornell/train", "dailydialog/valid")
    )
    return [
        ["benchmarks.peers", train, device, *["--rounds=1", "--seconds=0.2"] * rehearse],
        ["benchmarks.replies", valid, device, *["--messages=100"] * rehearse],
    ]


def _run(command, deadline, section):
    """Returns whether it passed. Its output is in `section` even if this process is killed."""
    arguments = list(map(str, command))
    print(f"$ python -m {shlex.join(arguments)}", file=section, flush=True)
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *arguments],
        cwd=_ROOT,
        stdout=section,
        stderr=section,
        start_new_session=True,
    ) as process:
        try:
            return process.wait(deadline - time.monotonic()) == 0
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as reason:
            os.killpg(process.pid, signal.SIGINT)
            try:
                process.wait(_SECONDS_TO_SAVE)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            print("Interrupted.", file=section, flush=True)
            if isinstance(reason, KeyboardInterrupt):
                raise
            return False


def _write_report(out):
    logs = [(part, path) for part in Part if (path := out / f"{part}.log").exists()]
    sections = (f"## {part}\n\n```\n{path.read_text('utf-8')}```\n" for part, path in logs)
    (out / "report.md").write_text("\n".join(sections), "utf-8")


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    corpora: Annotated[Path | None, typer.Option(exists=True, resolve_path=True)] = None,
    out: Annotated[Path, typer.Option(resolve_path=True)] = Path("build/gpu"),
    base: Annotated[Path | None, typer.Option(resolve_path=True, help="As for a rebuild.")] = None,
    minutes: Annotated[float, typer.Option(help="For each part, at most.")] = 9,
    rehearse: Annotated[bool, typer.Option(help="Briefly, on the CPU.")] = False,
):
    """Run the parts, and write OUT/report.md from the latest run of each."""
    planned = {part: _commands(part, corpora, out, rehearse) for part in parts or Part}
    if base and Part.STARTER in planned:
        planned[Part.STARTER][0].append(f"--base={base}")
    machine = hardware.describe(pick_device("cpu" if rehearse else "cuda"))
    out.mkdir(parents=True, exist_ok=True)
    failed = []
    for part, commands in planned.items():
        print(f"Running {part}; its output is in {out / f'{part}.log'}", flush=True)
        started = time.monotonic()
        with (out / f"{part}.log").open("w", encoding="utf-8") as section:
            print("A rehearsal on " * rehearse + machine, file=section)
            passed = [_run(command, started + 60 * minutes, section) for command in commands]
            verdict = "Finished" if all(passed) else "Failed"
            print(f"{verdict} after {time.monotonic() - started:.0f} s", file=section)
        failed += [part] * (not all(passed))
        _write_report(out)
    print(f"The report is {out / 'report.md'}")
    if failed:
        raise BackchatError(f"Not finished: {', '.join(failed)}")


if __name__ == "__main__":
    avoid_triton()  # for every step's process
    try:
        typer.run(main)
    except BackchatError as error:
        raise SystemExit(str(error)) from None
