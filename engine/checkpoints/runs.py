"""How the training runs on this host tell the workers of their progress. Free of torch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from pydantic import BaseModel, ConfigDict, ValidationError

from engine.checkpoints.catalog import check_name
from engine.errors import BackchatError

_STATUS = "status.json"
_STALE_SECONDS = 180  # longer than a validation, during which a run is silent


class RunStatus(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    name: str
    share: float
    pairs_per_second: float
    seconds_left: float
    loss: float


def run_folder(home: Path, name: str) -> Path:
    """Holds a run's logs, its report and, until it is published, what resuming needs."""
    check_name(name)
    return home / "runs" / name


def announce(home: Path, status: RunStatus) -> None:
    folder = run_folder(home, status.name)
    with suppress(OSError):  # a full disk must not end the training
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder / f".{_STATUS}"
        draft.write_text(status.model_dump_json(), "utf-8")
        draft.replace(folder / _STATUS)


@contextmanager
def hold(home: Path, name: str) -> Iterator[None]:
    """Keeps other processes away from a run's folder, and takes its status down afterwards."""
    folder = run_folder(home, name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock", blocking=False).acquire()
    except filelock.Timeout:
        raise BackchatError(f"{name!r} is being trained now; wait, or stop that first") from None
    with lock:
        try:
            yield
        finally:
            (folder / _STATUS).unlink(missing_ok=True)


def running(home: Path) -> list[RunStatus]:
    found = []
    for path in sorted(home.glob(f"runs/*/{_STATUS}")):
        with suppress(OSError, ValidationError):
            if time.time() - path.stat().st_mtime < _STALE_SECONDS:
                found.append(RunStatus.model_validate_json(path.read_bytes()))
    return found
