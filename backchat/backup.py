"""BACKCHAT_HOME as one zip file, and back."""

import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from engine.errors import BackchatError
from engine.queue.store import SQLITE_FILE

_MARK = b"backchat backup, format 1"
_REDIS_KEY = "key.json"  # a copy would undo erasing; see engine/queue/store/redis_keys.py


def _files(home: Path) -> Iterator[Path]:
    """Without the store, and the hidden folders in which things are still being written."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder, folders, names in os.walk(home, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            path = Path(folder, name)
            if path.is_file() and name != _REDIS_KEY and not name.startswith(SQLITE_FILE):
                yield path


def _snapshot(database: Path, copy: Path) -> None:
    """A plain copy of a running bot's file would miss its log, or catch half of a write."""
    try:
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(copy)) as saved:
            live.backup(saved)
            (verdict,) = saved.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise BackchatError(f"Cannot copy {database} ({verdict}), so no backup was made")


def back_up(home: Path, file: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if file.exists():
        raise BackchatError(f"{file} exists, and a backup overwrites nothing; choose another name")
    if file.resolve().is_relative_to(home.resolve()):
        raise BackchatError(f"Keep the backup outside {home}, which is what it saves")
    try:
        files, database = list(_files(home)), home / SQLITE_FILE
        if not (files or database.exists()):
            raise BackchatError(f"There is nothing in {home} to back up; check BACKCHAT_HOME")
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=file.parent) as scratch:
            draft, copy = Path(scratch, "draft"), Path(scratch, SQLITE_FILE)
            draft.touch(mode=0o600)
            with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
                archive.comment = _MARK
                if database.exists():
                    _snapshot(database, copy)
                    archive.write(copy, SQLITE_FILE, zipfile.ZIP_DEFLATED)
                for path in files:
                    with suppress(FileNotFoundError):  # a running training has replaced it
                        archive.write(path, path.relative_to(home))
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.rename(file)
    except OSError as error:
        raise BackchatError(
            f"Cannot back up {home} to {file} ({error.strerror}: {error.filename or file})"
        ) from None


def _unpack(archive: zipfile.ZipFile, home: Path) -> None:
    """Nothing takes its place before every file has matched its checksum."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sum(entry.file_size for entry in archive.infolist()) > shutil.disk_usage(home).free:
        raise BackchatError(f"{home} has too little room for this backup")
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=home) as scratch:
        archive.extractall(scratch)
        for path in Path(scratch).rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        for path in list(Path(scratch).iterdir()):
            path.rename(home / path.name)


def restore(file: Path, home: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.comment != _MARK:
                raise BackchatError(f"{file} was not made by `backchat backup`, or by a newer one")
            if any(home.glob(f"{SQLITE_FILE}*")) or any(
                (home / Path(name).parts[0]).exists() for name in archive.namelist()
            ):
                raise BackchatError(
                    f"{home} is in use, and a restore overwrites nothing; stop the bot and move "
                    "that folder aside, or set BACKCHAT_HOME to a new one"
                )
            _unpack(archive, home)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise BackchatError(f"{file} is damaged, or is no backup ({error})") from None
    except OSError as error:
        raise BackchatError(f"Cannot restore {file} to {home} ({error.strerror})") from None
