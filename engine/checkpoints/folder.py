"""Writes a folder so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """An empty folder of the same name, which takes its place if the block succeeds.

    Raises OSError, also when `folder` already holds something.
    """
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".publishing-", dir=folder.parent) as scratch:
        draft = Path(scratch, folder.name)
        draft.mkdir()
        yield draft
        draft.rename(folder)


def write_atomically(folder: Path, files: dict[str, bytes]) -> None:
    with drafted(folder) as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            write_durably(draft / name, content)


def replace_durably(path: Path, content: bytes) -> None:
    """A reader finds the old content or the new."""
    draft = path.with_suffix(".draft")
    try:
        write_durably(draft, content)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
