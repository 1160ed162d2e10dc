"""The store in a SQLite file, for one machine. Each call is one transaction on one thread."""

import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from engine.errors import BackchatError
from engine.messages import ChatKey, Commit, Exchange, Job, Message, Outcome, Reply, digest
from engine.store.base import (
    FORMAT,
    SEEN_SECONDS,
    WORK,
    Depth,
    Limits,
    Store,
    Verdict,
    check_format,
    outlast,
)

P = ParamSpec("P")
T = TypeVar("T")
_SCHEMA = Path(__file__).with_suffix(".sql")
_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def _is_outage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _OUTAGES


def _transaction(
    method: Callable[Concatenate["SqliteStore", P], T],
) -> Callable[..., Coroutine[Any, Any, T]]:
    """Runs a plain method atomically on the store's thread, then rings the bells that it asked."""

    async def run(self: "SqliteStore", /, *args: P.args, **kwargs: P.kwargs) -> T:
        def atomically() -> tuple[T, set[str]]:
            self._to_ring = set()
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                return method(self, *args, **kwargs), self._to_ring

        result, bells = await outlast(lambda: self._on_thread(atomically), _is_outage)
        for bell in bells:
            self._bells[bell].set()
        return result

    return run


class SqliteStore(Store):
    _db: sqlite3.Connection

    def __init__(self, path: Path | None, limits: Limits) -> None:
        super().__init__(limits)
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._bells: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._to_ring: set[str] = set()

    async def _on_thread(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    def _connect(self) -> None:
        if self._path:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # SQLite gives its log the same permissions
        self._db = sqlite3.connect(self._path or ":memory:", isolation_level=None)
        self._db.create_function("digest", 1, digest)
        check_format(self._column("PRAGMA user_version")[0], str(self._path))
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "PRAGMA temp_store = MEMORY;"  # or text would pass through the temporary folder
            f"BEGIN IMMEDIATE; {_SCHEMA.read_text('utf-8')} PRAGMA user_version = {FORMAT}; COMMIT;"
        )

    async def open(self) -> None:
        try:
            await self._on_thread(self._connect)
        except (OSError, sqlite3.Error) as error:
            raise BackchatError(
                f"Cannot open {self._path} ({getattr(error, 'strerror', error)}); restore the "
                "file, or set BACKCHAT_HOME to a folder that you can write to"
            ) from None

    async def aclose(self) -> None:
        if hasattr(self, "_db"):
            await self._on_thread(self._db.close)
        self._thread.shutdown()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, values)]

    def _changes(self, query: str, *values: object) -> int:
        return self._db.execute(query, values).rowcount

    def _count(self, name: str, n: int) -> None:
        if n:
            query = "INSERT INTO counts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET n = n + ?"
            self._changes(query, name, n, n)

    def _is_new(self, chat: ChatKey, message_id: str) -> bool:
        query = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)"
        return self._changes(query, chat.room, message_id, time.time()) == 1

    def _is_full(self, chat: ChatKey, chat_limit: int, bot_limit: int) -> bool:
        in_chat, in_bot = self._db.execute(
            """SELECT (SELECT count(*) FROM waiting WHERE chat = :chat)
                    + (SELECT count(*) FROM outbox WHERE chat = :chat),
                      (SELECT total(n) FROM held WHERE account = :account)""",
            {"chat": str(chat), "account": chat.account},
        ).fetchone()
        return bool(in_chat >= chat_limit or in_bot >= bot_limit)

    def _issue_ticket(self, chat: str) -> None:
        query = (
            "INSERT OR IGNORE INTO tickets (chat) SELECT chat FROM waiting WHERE chat = ? LIMIT 1"
        )
        if self._changes(query, chat):
            self._to_ring.add(WORK)

    def _add_reply(self, reply: Reply) -> None:
        chat, payload = reply.chat, reply.model_dump_json()
        row = (str(chat), chat.account, reply.author, reply.id, reply.covers, payload)
        self._changes("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)
        self._to_ring.add(chat.account)

    def _accept(self, message: Message, refused: bool) -> Verdict:
        chat = message.chat
        if not self._is_new(chat, message.id):
            return "duplicate"
        if refused or self._is_full(chat, self.limits.chat_queue, self.limits.bot_queue):
            return "busy"
        row = (str(chat), chat.account, message.author, message.model_dump_json())
        self._changes("INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?)", *row)
        self._issue_ticket(str(chat))
        return "accepted"

    @_transaction
    def accept(self, messages: Sequence[Message], refused: Collection[int] = ()) -> list[Verdict]:
        verdicts = [self._accept(message, i in refused) for i, message in enumerate(messages)]
        self._count("received", len(verdicts) - verdicts.count("duplicate"))
        self._count("busy", verdicts.count("busy"))
        return verdicts

    @_transaction
    def claim(self, count: int) -> list[Job]:
        now, jobs = time.time(), []
        query = "SELECT id, chat, attempt + 1 FROM tickets WHERE claimed <= ? ORDER BY id LIMIT ?"
        overdue = now - self.limits.takeover_seconds
        for ticket, chat, attempt in self._db.execute(query, (overdue, count)).fetchall():
            self._changes(
                "UPDATE tickets SET attempt = ?, claimed = ? WHERE id = ?", attempt, now, ticket
            )
            waiting = self._column("SELECT payload FROM waiting WHERE chat = ? ORDER BY id", chat)
            history = self._column("SELECT payload FROM history WHERE chat = ? ORDER BY id", chat)
            messages = [Message.stored(chat, payload) for payload in waiting]
            jobs.append(Job(str(ticket), attempt, messages, Exchange.read_all(history)))
        return jobs

    @_transaction
    def reissue(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if self._changes("DELETE FROM tickets WHERE id = ?", int(job.ticket)):
                self._issue_ticket(str(job.chat))

    def _commit(self, commit: Commit) -> bool:
        if not self._changes("DELETE FROM tickets WHERE id = ?", int(commit.ticket)):
            return False
        chat = str(commit.reply.chat)
        consumed = "SELECT id FROM waiting WHERE chat = ? ORDER BY id LIMIT ?"
        self._changes(f"DELETE FROM waiting WHERE id IN ({consumed})", chat, commit.consumed)
        if commit.outcome:
            self._count(commit.outcome, commit.consumed)
        if commit.replaces:
            query = "DELETE FROM history WHERE chat = ? AND payload = ?"
            self._changes(query, chat, commit.replaces.model_dump_json())
        if exchange := commit.exchange:
            row = (chat, exchange.author, exchange.at, exchange.model_dump_json())
            self._changes("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", *row)
            surplus = "SELECT id FROM history WHERE chat = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
            kept = self.limits.history_exchanges
            self._changes(f"DELETE FROM history WHERE id IN ({surplus})", chat, kept)
        self._add_reply(commit.reply)
        self._issue_ticket(chat)
        return True

    @_transaction
    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        return [self._commit(commit) for commit in commits]

    @_transaction
    def post(self, reply: Reply) -> None:
        limits = (self.limits.chat_posts, self.limits.bot_posts)
        if self._is_new(reply.chat, reply.id) and not self._is_full(reply.chat, *limits):
            self._add_reply(reply)

    @_transaction
    def seen(self, chat: ChatKey, message_id: str) -> bool:
        return bool(
            self._column("SELECT 1 FROM seen WHERE room = ? AND id = ?", chat.room, message_id)
        )

    @_transaction
    def outbox(self, account: str, skip: Collection[ChatKey], count: int) -> list[Reply]:
        query = """SELECT chat, payload FROM outbox AS head
                   WHERE account = ? AND chat NOT IN (SELECT value FROM json_each(?))
                     AND id = (SELECT min(id) FROM outbox WHERE chat = head.chat)
                   ORDER BY id LIMIT ?"""
        heads = self._db.execute(query, (account, json.dumps(list(map(str, skip))), count))
        return [Reply.stored(*head) for head in heads]

    @_transaction
    def settle(self, results: Sequence[tuple[Reply, Outcome]]) -> None:
        for reply, outcome in results:
            query = """DELETE FROM outbox
                       WHERE id = (SELECT min(id) FROM outbox WHERE chat = ?)
                         AND ? IN (reply_id, digest(payload))"""
            if self._changes(query, str(reply.chat), reply.id):
                self._count(outcome, reply.covers)

    @_transaction
    def _erase(self, condition: str, value: str) -> bool:
        """Whether there was anything to erase."""
        where = f"WHERE {condition}"
        chats = self._column(
            f"SELECT chat FROM waiting {where} UNION SELECT chat FROM history {where}", value, value
        )
        covered = sum(self._column(f"SELECT covers FROM outbox {where}", value))
        self._count("erased", covered + self._changes(f"DELETE FROM waiting {where}", value))
        self._changes(f"DELETE FROM outbox {where} AND covers > 0", value)
        self._changes(f"DELETE FROM history {where}", value)
        for chat in chats:
            self._changes("DELETE FROM tickets WHERE chat = ?", chat)
            self._issue_ticket(chat)
        return bool(chats or covered)

    async def _outside_transaction(self, query: str) -> None:
        await outlast(lambda: self._on_thread(lambda: self._column(query)), _is_outage)

    async def _empty_log(self) -> None:
        """Deleted text lingers in the write-ahead log until that is folded into the file."""
        await self._outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")

    async def reset(self, chat: ChatKey) -> None:
        await self._erase("chat = ?", str(chat))
        await self._empty_log()

    async def forget(self, author: str) -> None:
        await self._erase("author = ?", author)
        # secure_delete misses the copy that a row can leave behind when it moves to another page.
        await self._outside_transaction("VACUUM")
        await self._empty_log()

    async def clear(self, scope: str) -> None:
        if await self._erase("chat GLOB ?", f"{scope}:*"):
            await self._empty_log()

    @_transaction
    def move(self, old: str, new: str) -> None:
        for table in ("waiting", "history", "outbox"):
            query = f"UPDATE {table} SET chat = ? || substr(chat, ?) WHERE chat GLOB ?"
            self._changes(query, new, len(old) + 1, f"{old}:*")
        self._changes(
            "DELETE FROM tickets WHERE chat GLOB ? OR chat GLOB ?", f"{old}:*", f"{new}:*"
        )
        for chat in self._column("SELECT DISTINCT chat FROM waiting WHERE chat GLOB ?", f"{new}:*"):
            self._issue_ticket(chat)

    @_transaction
    def oldest_waiting(self, account: str, count: int) -> list[Message]:
        query = """SELECT chat,
                          (SELECT payload FROM waiting WHERE chat = t.chat ORDER BY id LIMIT 1)
                   FROM (SELECT chat FROM tickets ORDER BY id LIMIT ?) AS t WHERE chat GLOB ?"""
        return [Message.stored(*row) for row in self._db.execute(query, (count, f"{account}:*"))]

    @_transaction
    def depth(self, account: str) -> Depth:
        query = """SELECT (SELECT count(*) FROM waiting WHERE account = :account),
                          (SELECT count(*) FROM outbox WHERE account = :account)"""
        return Depth(*self._db.execute(query, {"account": account}).fetchone())

    @_transaction
    def _delete_old(self) -> None:
        now = time.time()
        self._changes("DELETE FROM history WHERE at <= ?", now - self.limits.history_seconds)
        self._changes("DELETE FROM seen WHERE at <= ?", now - SEEN_SECONDS)
        self._changes("DELETE FROM state WHERE expiry <= ?", now)

    async def sweep(self) -> None:
        await self._delete_old()
        await self._empty_log()

    @_transaction
    def counts(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT name, n FROM counts"))

    async def wait(self, bell: str, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._bells[bell].wait()
        self._bells[bell].clear()

    def _read(self, table: str, keys: Sequence[str] | None) -> dict[str, str]:
        query = "SELECT key, value FROM state WHERE tbl = ? AND (expiry IS NULL OR expiry > ?)"
        if keys is None:
            return dict(self._db.execute(query, (table, time.time())))
        query += " AND key IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(query, (table, time.time(), json.dumps(keys))))

    @_transaction
    def read(self, table: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        return self._read(table, keys)

    @_transaction
    def swap(
        self, table: str, key: str, old: str | None, new: str | None, seconds: float | None = None
    ) -> bool:
        if self._read(table, [key]).get(key) not in (old, new):
            return False
        if new is None:
            self._changes("DELETE FROM state WHERE tbl = ? AND key = ?", table, key)
        else:
            expiry = None if seconds is None else time.time() + seconds
            self._changes("REPLACE INTO state VALUES (?, ?, ?, ?)", table, key, new, expiry)
        return True
