"""Runs `backchat` in a folder of its own, and prints what each run cost."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import typer

HEADING = f"{'':44}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}"
Watch = Callable[[Iterator[str]], str | None]
"""Reads a command's output as it comes, and returns a remark; None if it saw too little."""


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: str
    scale: float
    seconds: float
    """For which a recipe's steps are watched."""

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def sizes(self, small: int, usual: int) -> list[int]:
        return sorted({small, max(small, round(10 * usual * self.scale))})

    def file(self, name: str, write: Callable[..., None], *sizes: int) -> Path:
        path = self.folder / name
        if not path.exists():
            write(path, *sizes)
        return path

    def run(
        self, label: str, *arguments: object, stdin: Path | None = None, watch: Watch | None = None
    ) -> None:
        """With `watch`, the command is ended when that returns."""
        env = {key: value for key, value in os.environ.items() if not key.startswith("BACKCHAT_")}
        env |= {"BACKCHAT_HOME": str(self.home), "BACKCHAT_DEVICE": self.device}
        env |= {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONUNBUFFERED": "1"}
        command = [sys.executable, "-m", "backchat", *map(str, arguments)]
        errors, started = self.folder / "errors", time.monotonic()
        with (
            (stdin or Path(os.devnull)).open("rb") as given,
            errors.open("wb") as log,
            subprocess.Popen(
                command,
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env=env,
                encoding="utf-8",
            ) as process,
        ):
            assert process.stdout
            remark: str | None = ""
            if watch:
                try:
                    remark = watch(process.stdout)
                finally:
                    os.kill(process.pid, signal.SIGKILL)  # `process.kill` would reap it first
            else:
                process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if remark is None or (status and not watch):
            raise SystemExit(f"{label} failed:\n{errors.read_text('utf-8')}")
        wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        typer.echo(f"{label:44}{wall:8.2f}{cpu:8.2f}{peak:9,.0f}  {remark}".rstrip())
