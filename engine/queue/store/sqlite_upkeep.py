"""The SQLite store's erasing, moving and sweeping, and its shared state."""

import time
import uuid
from collections.abc import Iterable, Sequence

from engine.queue.messages import ChatKey, Exchange
from engine.queue.store.base import (
    LASTING,
    REDACTED,
    REPEATING_SOURCES,
    SEEN_SECONDS,
    VERSIONS,
    WORK,
)
from engine.queue.store.sqlite_file import (
    LISTED,
    PADDING,
    PAYLOAD,
    TEXTS,
    SqliteFile,
    listed,
    transaction,
)

_ABANDONED = f"""WHERE CASE WHEN json_valid({PAYLOAD})
                 THEN json_extract({PAYLOAD}, '$.at') BETWEEN 1 AND ? END"""


class SqliteUpkeep(SqliteFile):
    def _count(self, name: str, n: int) -> None:
        if n:
            query = "INSERT INTO counts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET n = n + ?"
            self._changes(query, name, n, n)

    def _issue_tickets(self, chats: Iterable[str]) -> None:
        query = """INSERT OR IGNORE INTO tickets (chat) SELECT value FROM json_each(?)
                   WHERE EXISTS (SELECT 1 FROM waiting WHERE chat = value)"""
        if self._changes(query, listed(chats)):
            self._to_notify.add(WORK)

    def _renew_tickets(self, chats: Sequence[str]) -> None:
        self._changes(f"DELETE FROM tickets WHERE chat IN {LISTED}", listed(chats))
        self._issue_tickets(chats)

    def _redact(self, chats: Sequence[str]) -> None:
        """The replies that may repeat what anyone in these chats has said."""
        query = f"""UPDATE history SET payload = {PADDING} || json_set({PAYLOAD}, '$.reply', ?)
                    WHERE chat IN {LISTED} AND CASE WHEN json_valid({PAYLOAD})
                    THEN coalesce(json_extract({PAYLOAD}, '$.source'), '') IN {LISTED} END"""
        self._changes(query, REDACTED, listed(chats), listed(REPEATING_SOURCES))

    @transaction
    def _erase(self, condition: str, value: str) -> bool:
        """Whether there was anything to erase."""
        where = f"WHERE {condition}"
        spoken = self._column(f"SELECT DISTINCT chat FROM speakers {where}", value)
        chats = [*spoken, *self._column(f"SELECT DISTINCT chat FROM waiting {where}", value)]
        covered = sum(self._column(f"SELECT covers FROM outbox {where}", value))
        self._count("erased", covered + self._changes(f"DELETE FROM waiting {where}", value))
        self._changes(f"DELETE FROM outbox {where} AND covers > 0", value)
        self._changes(f"DELETE FROM history {where} AND chat IN {LISTED}", value, listed(spoken))
        self._changes(f"DELETE FROM speakers {where}", value)
        self._redact(spoken)
        self._renew_tickets(chats)
        return bool(chats or covered)

    async def reset(self, chat: ChatKey) -> None:
        await self._erase(f"chat IN {LISTED}", listed([str(chat), str(chat.aside)]))
        await self._truncate_wal()

    async def forget(self, author: str) -> None:
        await self._erase("author = ?", author)
        await self._truncate_wal()

    async def clear(self, scope: str) -> None:
        if await self._erase("chat GLOB ?", f"{scope}:*"):
            await self._truncate_wal()

    @transaction
    def move(self, old: str, new: str) -> None:
        for table in (*TEXTS, "speakers"):
            query = f"UPDATE OR REPLACE {table} SET chat = ? || substr(chat, ?) WHERE chat GLOB ?"
            self._changes(query, new, len(old) + 1, f"{old}:*")
        for room in (old, new):
            self._changes("DELETE FROM tickets WHERE chat GLOB ?", f"{room}:*")
        query = "SELECT DISTINCT chat FROM waiting WHERE chat GLOB ?"
        self._issue_tickets(self._column(query, f"{new}:*"))

    @transaction
    def _delete_old(self) -> None:
        now = time.time()
        self._changes("DELETE FROM history WHERE at <= ?", now - self.limits.history_seconds)
        query = """DELETE FROM speakers AS s WHERE at <= ? AND NOT EXISTS (
                       SELECT 1 FROM history WHERE chat = s.chat AND author = s.author)"""
        self._changes(query, now - self.limits.history_seconds)
        self._changes("DELETE FROM seen WHERE at <= ?", now - SEEN_SECONDS)
        self._changes("DELETE FROM state WHERE expiry <= ?", now)
        before = now - self.limits.queue_seconds
        chats = self._column(f"SELECT DISTINCT chat FROM waiting {_ABANDONED}", before)
        self._count("expired", self._changes(f"DELETE FROM waiting {_ABANDONED}", before))
        self._renew_tickets(chats)
        covers = self._column(f"SELECT covers FROM outbox {_ABANDONED}", before)
        self._count("undeliverable", sum(covers))
        self._changes(f"DELETE FROM outbox {_ABANDONED}", before)

    async def sweep(self) -> None:
        await self._delete_old()
        await self._truncate_wal()

    @transaction
    def missed(self, scope: str) -> list[Exchange]:
        # Inside a JSON string, the quotation marks would be escaped.
        query = f"""SELECT {PAYLOAD} FROM history
                    WHERE chat GLOB ? AND instr(payload, '"missed":true') ORDER BY chat, id"""
        return Exchange.read_all(self._column(query, f"{scope}:*"))

    @transaction
    def rooms(self, account: str) -> set[str]:
        query = " UNION ".join(f"SELECT chat FROM {table} WHERE chat GLOB ?" for table in TEXTS)
        chats = self._column(query, *[f"{account}:*"] * len(TEXTS))
        return {ChatKey.parse(chat).room for chat in chats}

    @transaction
    def _counts(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT name, n FROM counts"))

    def _read(self, table: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        query = """SELECT key, CAST(value AS TEXT), expiry - seconds > :now + 1 FROM state
                   WHERE tbl = :table AND (expiry IS NULL OR expiry > :now)"""
        if keys is not None:
            query += " AND key IN (SELECT value FROM json_each(:keys))"
        values = {"table": table, "now": time.time(), "keys": listed(keys or ())}
        rows = self._db.execute(query, values).fetchall()
        if any(row[2] for row in rows):  # written in the future, so the clock has been set back
            query = "UPDATE state SET expiry = :now + seconds WHERE expiry - seconds > :now"
            self._db.execute(query, values)
        return {key: value for key, value, _ in rows}

    read = transaction(_read)

    @transaction
    def swap(
        self, table: str, key: str, old: str | None, new: str | None, seconds: float | None = None
    ) -> bool:
        if (current := self._read(table, [key]).get(key)) not in (old, new):
            return False
        write = "REPLACE INTO state VALUES (?, ?, ?, ?, ?)"
        if table in LASTING and current != new:
            self._changes(write, VERSIONS, table, uuid.uuid4().hex, None, None)
        if new is None:
            self._changes("DELETE FROM state WHERE tbl = ? AND key = ?", table, key)
        else:
            expiry = None if seconds is None else time.time() + seconds
            self._changes(write, table, key, new, expiry, seconds)
        return True
