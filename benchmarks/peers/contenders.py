"""The contenders, and the handle on each one's process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from benchmarks.peers.job import SCRATCH, Job, Setting

US = "backchat"
_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Contender:
    module: str
    environment: str | None = None
    """Its folder of packages. Without that folder, whatever is importable serves."""
    tasks: tuple[str, ...] = ("train", "decode")
    devices: tuple[str, ...] = ("cpu", "cuda")
    our_weights: bool = False
    fixed: Setting = field(default_factory=dict)


def _onnx(dtype: str) -> Contender:
    return Contender("onnx_peer", None, ("decode",), ("cpu",), True, {"dtype": dtype})


CONTENDERS = {
    US: Contender("ours", our_weights=True),
    "eole": Contender("eole_peer", "eole"),
    "eole-mended": Contender("eole_peer", "eole", ("decode",), ("cpu",), fixed={"dtype": "int8"}),
    "plain": Contender("plain"),
    "onnx-float32": _onnx("float32"),
    "onnx-int8": _onnx("int8"),
}


class Failed(Exception):
    """A contender's process ended. The message is the last that it wrote."""


class Process:
    """Starts on the first question, and anew after a failure, so one setting cannot end a run."""

    def __init__(self, contender: Contender) -> None:
        self.contender = contender
        self._child: subprocess.Popen[str] | None = None
        self._errors: IO[str]

    def start(self) -> "subprocess.Popen[str]":
        if self._child is None:
            own = [SCRATCH / self.contender.environment] if self.contender.environment else []
            path = [*map(str, [*own, _ROOT]), *filter(None, [os.environ.get("PYTHONPATH")])]
            module = f"{__package__}.{self.contender.module}"
            self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
            self._child = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.runner", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                text=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
            )
        return self._child

    def _exchange(self, message: Any) -> Any:
        child = self.start()
        assert child.stdin is not None
        assert child.stdout is not None
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=child.stdin, flush=True)
        if answer := child.stdout.readline():
            return json.loads(answer)
        raise Failed(self.close())

    def ask(self, order: str, job: Job, *arguments: Any) -> Any:
        return self._exchange([order, asdict(job), *arguments])

    @contextmanager
    def working(self, task: str, job: Job, setting: Setting) -> Iterator[Any]:
        """Set up, and paused after the first piece of work. A decoder gives its replies."""
        yield self.ask(task, job, setting)
        if self._child:
            self._exchange(None)

    def rate(self, seconds: float) -> float:
        """Pairs or replies a second, over at least this long."""
        return float(self._exchange(seconds))

    def close(self) -> str:
        """Returns the last lines that the process wrote."""
        child, self._child = self._child, None
        if child is None:
            return ""
        try:
            child.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        with self._errors as errors:
            errors.seek(0)
            return "".join(errors.readlines()[-12:]).strip() or f"exit status {child.returncode}"
