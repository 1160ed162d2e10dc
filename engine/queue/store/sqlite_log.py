"""Folds a SQLite file's write-ahead log into it, without holding up the store's calls."""

import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

_WRITES = 100


class LogFolder:
    """SQLite would do that inside a commit, and all chats would wait for the disk meanwhile.

    It still does once the log is long, so a failure here needs no handling.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._writes = path, 0
        self._thread = ThreadPoolExecutor(1, "sqlite-log")
        self._running: list[Future[None]] = []

    def note_write(self) -> None:
        self._writes += 1
        if self._writes >= _WRITES and all(future.done() for future in self._running):
            self._writes, self._running = 0, [self._thread.submit(self._fold)]

    def _fold(self) -> None:
        with closing(sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=rw", uri=True)) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def finish(self) -> None:
        """A second checkpoint does not wait for the first: it gives up."""
        wait(self._running)
