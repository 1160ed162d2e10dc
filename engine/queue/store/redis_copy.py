"""A copy of the tables in LASTING, from which a Redis that has lost its data gets them back."""

import logging
import tempfile
from pathlib import Path

from engine.checkpoints.folder import write_durably
from engine.queue.messages import Record

log = logging.getLogger(__name__)


def save_privately(path: Path, record: Record) -> bool:
    """Replaces the file in one step. False where BACKCHAT_HOME is read-only, as in a container."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.touch(mode=0o600)
            write_durably(draft, record.model_dump_json().encode())
            draft.replace(path)
    except (OSError, ValueError) as error:
        log.debug("Cannot save %s: %s", path, error)
        return False
    return True


def saved_text(path: Path) -> str | None:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return None


class Table(Record):
    version: str
    """Redis's time of its last change, so the newest of several hosts' copies wins."""
    entries: dict[str, str]


class LastingCopy(Record):
    tables: dict[str, Table]

    @classmethod
    def load(cls, path: Path) -> "LastingCopy":
        text = saved_text(path)
        return (cls.read(text) if text else None) or cls(tables={})
