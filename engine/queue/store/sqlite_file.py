"""A SQLite store's connection: one thread, on which each call is one transaction."""

import asyncio
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from engine.errors import BackchatError
from engine.queue.store.base import FORMAT, SWEEP_SECONDS, Limits, Store, check_format
from engine.queue.store.outage import OutageRetry

_PAGE_BYTES = 512
PADDING = f"printf('%{_PAGE_BYTES - 35}s', '')"
"""Spaces, as many as a table's page can hold of a row, so that all text lies in overflow pages.

SQLite copies the start of a row from page to page, and `secure_delete` misses the old copies. It
never moves an overflow page, and zeroes it when the row is deleted, so no VACUUM is needed. The
smallest page needs the least padding. See "Cell Payload Overflow Pages" in SQLite's file format.
"""
TEXTS = ("waiting", "history", "outbox")
LISTED = "(SELECT value FROM json_each(?))"
PAYLOAD = "ltrim(coalesce(CAST(payload AS TEXT), ''))"  # a damaged row may hold NULL or bytes
_CHECKPOINT_WRITES = 100
_BUSY_MILLISECONDS, _READER_MILLISECONDS = 5000, 200
P = ParamSpec("P")
S = TypeVar("S", bound="SqliteFile")
_SCHEMA = Path(__file__).with_name("sqlite.sql")
_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PRAGMAS = f"""
    PRAGMA page_size = {_PAGE_BYTES};
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;        -- or text would pass through the temporary folder
    PRAGMA cache_size = -32000;        -- KiB; a chat's history is spread over many pages
    PRAGMA wal_autocheckpoint = 32000; -- pages; a fallback for WalCheckpointer
"""
T = TypeVar("T")


class WalCheckpointer:
    """Copies the write-ahead log into the database file, on a thread of its own.

    SQLite would do that inside a commit, and all chats would wait for the disk meanwhile. It still
    does once the log is long, so a failure here needs no handling.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._writes = path, 0
        self._thread = ThreadPoolExecutor(1, "sqlite-log")
        self._running: list[Future[None]] = []

    def note_write(self) -> None:
        self._writes += 1
        if self._writes >= _CHECKPOINT_WRITES and all(future.done() for future in self._running):
            self._writes, self._running = 0, [self._thread.submit(self._checkpoint)]

    def _checkpoint(self) -> None:
        with closing(sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=rw", uri=True)) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def finish(self) -> None:
        """A second checkpoint does not wait for the first: it gives up."""
        wait(self._running)


def listed(values: Iterable[object]) -> str:
    """The parameter of LISTED."""
    return json.dumps(list(values))


def _code_of(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_outage(error: Exception) -> bool:
    return _code_of(error) in _OUTAGES


def transaction(method: Callable[Concatenate[S, P], T]) -> Callable[..., Coroutine[Any, Any, T]]:
    """Runs a plain method atomically on the store's thread, then sends its notifications."""

    async def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        def atomically() -> tuple[T, set[str]]:
            self._to_notify, changes = set(), self._db.total_changes
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                result = method(self, *args, **kwargs)
            if self._checkpointer and self._db.total_changes != changes:
                self._checkpointer.note_write()
            return result, self._to_notify

        result, channels = await self._retry.call(lambda: self._on_thread(atomically))
        for channel in channels:
            self._channels[channel].set()
        return result

    return run


class SqliteFile(Store):
    _db: sqlite3.Connection

    def __init__(self, path: Path | None, limits: Limits) -> None:
        super().__init__(limits, OutageRetry(_is_outage))
        self._path, self._checkpointer = path, WalCheckpointer(path) if path else None
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._channels: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._to_notify: set[str] = set()

    async def _on_thread(self, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, call)
        except sqlite3.DatabaseError as error:
            if _code_of(error) not in _DAMAGE:
                raise
            raise self._damaged(str(error)) from None

    def _damaged(self, reason: str) -> BackchatError:
        return BackchatError(
            f"{self._path} is damaged ({reason}); restore it from a backup, rescue it with "
            "sqlite3's .recover, or move it and its -wal file away to start empty"
        )

    def _after_checkpoint(self, call: Callable[[], T]) -> T:
        if self._checkpointer:
            self._checkpointer.finish()
        return call()

    def _connect(self) -> None:
        if self._path:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # SQLite gives its log the same permissions
        self._db = sqlite3.connect(self._path or ":memory:", isolation_level=None)
        # A row that is not UTF-8 is then one damaged record, and does not fail its whole query.
        self._db.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
        check_format(found := self._column("PRAGMA user_version")[0], str(self._path))
        self._db.executescript(_PRAGMAS)
        if (verdict := self._column("PRAGMA integrity_check(1)")[0]) != "ok":
            raise self._damaged(verdict.splitlines()[-1])
        self._db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA.read_text('utf-8')} COMMIT;")
        # A file that `.recover` or `.dump` has made has the default size of page.
        if found < FORMAT or self._column("PRAGMA page_size") != [_PAGE_BYTES]:
            self._upgrade()

    def _upgrade(self) -> None:
        """From format 1, or from a new file. Safe to repeat after a crash."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if "seconds" not in self._column("SELECT name FROM pragma_table_info('state')"):
                self._db.execute("ALTER TABLE state ADD COLUMN seconds REAL")
            for table in TEXTS:
                self._db.execute(f"UPDATE {table} SET payload = {PADDING} || {PAYLOAD}")
            self._db.execute(
                "REPLACE INTO speakers SELECT chat, author, max(at) FROM history GROUP BY 1, 2"
            )
        # This also drops the copies of rows that the earlier release left in its pages.
        if self._column("PRAGMA page_size") != [_PAGE_BYTES]:
            self._db.executescript(
                f"""PRAGMA journal_mode = DELETE; PRAGMA page_size = {_PAGE_BYTES}; VACUUM;
                    PRAGMA journal_mode = WAL;"""
            )
        self._db.execute(f"PRAGMA user_version = {FORMAT}")

    async def open(self) -> None:
        try:
            await self._on_thread(self._connect)
        except (OSError, sqlite3.Error) as error:
            advice = "make room there, or set BACKCHAT_HOME to a folder that you can write to"
            if _code_of(error) == sqlite3.SQLITE_BUSY:
                advice = "stop the other program that uses it, such as an older backchat"
            raise BackchatError(
                f"Cannot open {self._path} ({getattr(error, 'strerror', error)}); {advice}"
            ) from None

    async def aclose(self) -> None:
        if hasattr(self, "_db"):
            await self._on_thread(partial(self._after_checkpoint, self._db.close))
        self._thread.shutdown()

    async def wait(self, channel: str, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._channels[channel].wait()
        self._channels[channel].clear()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, values)]

    def _changes(self, query: str, *values: object) -> int:
        return self._db.execute(query, values).rowcount

    def _empty_log(self) -> bool:
        """All chats wait for this, so it gives up soon on another program that is reading."""
        self._db.execute(f"PRAGMA busy_timeout = {_READER_MILLISECONDS}")
        try:
            return not self._column("PRAGMA wal_checkpoint(TRUNCATE)")[0]
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    async def _truncate_wal(self) -> None:
        """Deleted text lingers in the write-ahead log until that is checkpointed."""
        call = partial(self._after_checkpoint, self._empty_log)
        emptied = await self._retry.call(lambda: self._on_thread(call))
        self.leftover_seconds = 0 if emptied else SWEEP_SECONDS
