"""The store in a SQLite file, for one machine.

A statement costs more to start than to run on one row, so each takes a whole batch, as JSON.
"""

import json
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from engine.queue.messages import (
    ChatJob,
    ChatKey,
    Commit,
    Exchange,
    Message,
    Outcome,
    Reply,
    digest,
    read_history,
)
from engine.queue.store.base import (
    LASTING,
    RECEIVERS,
    SEEN_SECONDS,
    SOURCE,
    VERSIONS,
    WORK,
    Depth,
    Superseded,
    Verdict,
)
from engine.queue.store.sqlite_file import SqliteFile, transaction

_TEXTS = ("waiting", "history", "outbox")
_LISTED = "(SELECT value FROM json_each(?))"
_PAYLOAD = "coalesce(CAST(payload AS TEXT), '')"  # a damaged row may hold NULL or bytes
_ABANDONED = f"""WHERE CASE WHEN json_valid({_PAYLOAD})
                 THEN json_extract({_PAYLOAD}, '$.at') BETWEEN 1 AND ? END"""


def _listed(values: Iterable[object]) -> str:
    return json.dumps(list(values))


class SqliteStore(SqliteFile):
    def _count(self, name: str, n: int) -> None:
        if n:
            query = "INSERT INTO counts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET n = n + ?"
            self._changes(query, name, n, n)

    def _is_new(self, chat: ChatKey, message_id: str) -> bool:
        query = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)"
        return self._changes(query, chat.room, message_id, time.time()) == 1

    def _insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._db.executemany(f"INSERT INTO {table} VALUES (NULL{', ?' * len(rows[0])})", rows)

    def _delete(self, table: str, ids: Iterable[int]) -> None:
        self._changes(f"DELETE FROM {table} WHERE id IN {_LISTED}", _listed(ids))

    def _queues(self, table: str, columns: str, chats: Iterable[str]) -> dict[str, list[Any]]:
        """Each chat's rows, the oldest first."""
        query = f"SELECT chat, {columns} FROM {table} WHERE chat IN {_LISTED} ORDER BY chat, id"
        queues = defaultdict(list)
        for chat, *row in self._db.execute(query, [_listed(chats)]):
            queues[chat].append(row)
        return queues

    def _held(self, chats: Iterable[str]) -> Counter[str]:
        """How many messages and replies each of these chats holds, and each account."""
        query = f"""SELECT chat FROM waiting WHERE chat IN {_LISTED}
                    UNION ALL SELECT chat FROM outbox WHERE chat IN {_LISTED}"""
        held = Counter(self._column(query, *[_listed(chats)] * 2))
        held.update(dict(self._db.execute("SELECT account, n FROM held")))
        return held

    def _issue_tickets(self, chats: Iterable[str]) -> None:
        query = """INSERT OR IGNORE INTO tickets (chat) SELECT value FROM json_each(?)
                   WHERE EXISTS (SELECT 1 FROM waiting WHERE chat = value)"""
        if self._changes(query, _listed(chats)):
            self._to_notify.add(WORK)

    def _consume_tickets(self, tickets: Iterable[str]) -> dict[str, str]:
        """The fence. Deletes the tickets, and returns the valid ones with their chats."""
        query = f"SELECT id, chat FROM tickets WHERE id IN {_LISTED}"
        good = dict(self._db.execute(query, [_listed(map(int, tickets))]))
        self._delete("tickets", good)
        return {str(ticket): chat for ticket, chat in good.items()}

    def _add_replies(self, replies: Sequence[Reply]) -> None:
        rows = [
            (str(r.chat), r.chat.account, r.author, r.id, r.covers, r.model_dump_json())
            for r in replies
        ]
        self._insert("outbox", rows)
        self._to_notify.update(row[1] for row in rows)

    @transaction
    def accept(
        self,
        messages: Sequence[Message],
        refused: Collection[int] = (),
        receiver: str = "",
        exempt: Collection[int] = (),
        stop_when_full: bool = False,
    ) -> list[Verdict]:
        accounts = [message.chat.account for message in messages[:1]]
        if receiver and set(self._read(RECEIVERS, accounts).values()) - {receiver}:
            raise Superseded
        chats, limits = [str(message.chat) for message in messages], self.limits
        held, rows = self._held(chats), []
        verdicts: list[Verdict] = []
        for i, (chat, message) in enumerate(zip(chats, messages, strict=True)):
            account = message.chat.account
            limit = limits.bot_queue_for_busy_chats if held[chat] else limits.bot_queue
            full = held[chat] >= limits.chat_queue or held[account] >= limit
            if i in exempt:
                full = held[account] >= limits.bot_queue
            if full and stop_when_full and i not in refused:
                break
            if not self._is_new(message.chat, message.id):
                verdicts.append("duplicate")
            elif full or i in refused:
                verdicts.append("busy")
            else:
                verdicts.append("accepted")
                held[chat] += 1
                held[account] += 1
                rows.append((chat, account, message.author, message.model_dump_json()))
        self._insert("waiting", rows)
        self._issue_tickets(row[0] for row in rows)
        self._count("received", len(verdicts) - verdicts.count("duplicate"))
        self._count("busy", verdicts.count("busy"))
        return verdicts

    @transaction
    def claim(self, count: int) -> list[ChatJob]:
        now = time.time()
        query = """SELECT id, chat, attempt + 1,
                          (SELECT group_concat(payload, char(10))
                           FROM (SELECT payload FROM history WHERE chat = t.chat ORDER BY id))
                   FROM tickets AS t WHERE claimed <= ? ORDER BY id LIMIT ?"""
        found = self._db.execute(query, (now - self.limits.takeover_seconds, count)).fetchall()
        solo = self.limits.solo_attempt
        retried = next((row for row in found if row[2] >= solo), None)
        if not (found := [row for row in found if row[2] < solo or row is retried]):
            return []
        query = f"UPDATE tickets SET attempt = attempt + 1, claimed = ? WHERE id IN {_LISTED}"
        self._changes(query, now, _listed(row[0] for row in found))
        waiting, jobs = self._queues("waiting", _PAYLOAD, (row[1] for row in found)), []
        for ticket, chat, attempt, history in found:
            if messages := [Message.stored(chat, payload) for (payload,) in waiting[chat]]:
                jobs.append(ChatJob(str(ticket), attempt, messages, read_history(history or "")))
            else:  # its rows were lost
                self._delete("tickets", [ticket])
        return jobs

    @transaction
    def reissue(self, jobs: Sequence[ChatJob]) -> None:
        self._issue_tickets(self._consume_tickets(job.ticket for job in jobs).values())

    def _append_history(self, commits: dict[str, Commit]) -> None:
        rows = []
        for chat, commit in commits.items():
            if old := commit.replaces:
                query = """DELETE FROM history WHERE id = (SELECT max(id) FROM history
                           WHERE chat = ? AND author = ? AND at = ?)"""
                self._changes(query, chat, old.author, old.at)
            if exchange := commit.exchange:
                rows.append((chat, exchange.author, exchange.at, exchange.model_dump_json()))
        self._insert("history", rows)
        query = """DELETE FROM history WHERE id IN (
                       SELECT h.id FROM json_each(?) AS c CROSS JOIN history AS h
                       WHERE h.chat = c.value AND h.id <= (
                           SELECT id FROM history WHERE chat = c.value
                           ORDER BY id DESC LIMIT 1 OFFSET ?))"""
        self._changes(query, _listed(commits), self.limits.history_exchanges)

    @transaction
    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        good = self._consume_tickets(commit.ticket for commit in commits)
        chats = [good.pop(commit.ticket, None) for commit in commits]
        passed = {chat: commit for chat, commit in zip(chats, commits, strict=True) if chat}
        waiting = self._queues("waiting", "id", passed)
        self._delete(
            "waiting", (row[0] for chat, c in passed.items() for row in waiting[chat][: c.consumed])
        )
        for commit in passed.values():
            if commit.outcome:
                self._count(commit.outcome, commit.consumed)
        sources = Counter(c.exchange.source for c in passed.values() if c.exchange)
        for source in filter(None, sources):
            self._count(SOURCE + source, sources[source])
        self._append_history(passed)
        self._add_replies([commit.reply for commit in passed.values()])
        self._issue_tickets(passed)
        return list(map(bool, chats))

    @transaction
    def post(self, reply: Reply) -> None:
        chat, limits = reply.chat, self.limits
        held = self._held([str(chat)])
        full = held[str(chat)] >= limits.chat_posts or held[chat.account] >= limits.bot_posts
        if self._is_new(chat, reply.id) and not full:
            self._add_replies([reply])

    @transaction
    def seen(self, chat: ChatKey, message_id: str) -> bool:
        return bool(
            self._column("SELECT 1 FROM seen WHERE room = ? AND id = ?", chat.room, message_id)
        )

    @transaction
    def outbox(self, account: str, skip: Collection[ChatKey], count: int) -> list[Reply]:
        query = f"""SELECT chat, {_PAYLOAD} FROM outbox AS head
                    WHERE account = ? AND chat NOT IN {_LISTED}
                      AND id = (SELECT min(id) FROM outbox WHERE chat = head.chat)
                    ORDER BY id LIMIT ?"""
        heads = self._db.execute(query, (account, _listed(map(str, skip)), count))
        return [Reply.stored(*head) for head in heads]

    @transaction
    def settle(self, results: Sequence[tuple[Reply, Outcome]]) -> None:
        chats = [str(reply.chat) for reply, _ in results]
        unsent = self._queues("outbox", f"id, reply_id, {_PAYLOAD}", chats)
        settled, covered = [], Counter[str]()
        for chat, (reply, outcome) in zip(chats, results, strict=True):
            for row, reply_id, payload in unsent[chat][:1]:
                if reply.id == reply_id or reply.id == digest(payload):
                    del unsent[chat][0]
                    settled.append(row)
                    covered[outcome] += reply.covers
        self._delete("outbox", settled)
        for name, n in covered.items():
            self._count(name, n)

    def _renew_tickets(self, chats: Sequence[str]) -> None:
        self._changes(f"DELETE FROM tickets WHERE chat IN {_LISTED}", _listed(chats))
        self._issue_tickets(chats)

    @transaction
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
        self._renew_tickets(chats)
        return bool(chats or covered)

    async def reset(self, chat: ChatKey) -> None:
        await self._erase("chat = ?", str(chat))
        await self._truncate_wal()

    async def forget(self, author: str) -> None:
        await self._erase("author = ?", author)
        # secure_delete misses the copy that a row can leave behind when it moves to another page.
        await self._outside_transaction("VACUUM")
        await self._truncate_wal()

    async def clear(self, scope: str) -> None:
        if await self._erase("chat GLOB ?", f"{scope}:*"):
            await self._truncate_wal()

    @transaction
    def move(self, old: str, new: str) -> None:
        for table in _TEXTS:
            query = f"UPDATE {table} SET chat = ? || substr(chat, ?) WHERE chat GLOB ?"
            self._changes(query, new, len(old) + 1, f"{old}:*")
        for room in (old, new):
            self._changes("DELETE FROM tickets WHERE chat GLOB ?", f"{room}:*")
        query = "SELECT DISTINCT chat FROM waiting WHERE chat GLOB ?"
        self._issue_tickets(self._column(query, f"{new}:*"))

    @transaction
    def oldest_waiting(self, account: str, count: int) -> list[Message]:
        query = f"""SELECT t.chat, {_PAYLOAD}
                    FROM (SELECT id, chat FROM tickets ORDER BY id LIMIT ?) AS t
                    JOIN waiting AS w ON w.id = (SELECT min(id) FROM waiting WHERE chat = t.chat)
                    WHERE t.chat GLOB ? ORDER BY t.id"""
        return [Message.stored(*row) for row in self._db.execute(query, (count, f"{account}:*"))]

    @transaction
    def depth(self, account: str) -> Depth:
        query = """SELECT (SELECT count(*) FROM waiting WHERE account = :account),
                          (SELECT count(*) FROM outbox WHERE account = :account)"""
        return Depth(*self._db.execute(query, {"account": account}).fetchone())

    @transaction
    def _delete_old(self) -> None:
        now = time.time()
        self._changes("DELETE FROM history WHERE at <= ?", now - self.limits.history_seconds)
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
        query = f"""SELECT {_PAYLOAD} FROM history
                    WHERE chat GLOB ? AND instr(payload, '"missed":true') ORDER BY chat, id"""
        return Exchange.read_all(self._column(query, f"{scope}:*"))

    @transaction
    def rooms(self, account: str) -> set[str]:
        query = " UNION ".join(f"SELECT chat FROM {table} WHERE chat GLOB ?" for table in _TEXTS)
        chats = self._column(query, *[f"{account}:*"] * len(_TEXTS))
        return {ChatKey.parse(chat).room for chat in chats}

    @transaction
    def _counts(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT name, n FROM counts"))

    def _read(self, table: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        query = """SELECT key, CAST(value AS TEXT) FROM state
                   WHERE tbl = ? AND (expiry IS NULL OR expiry > ?)"""
        if keys is None:
            return dict(self._db.execute(query, (table, time.time())))
        query += f" AND key IN {_LISTED}"
        return dict(self._db.execute(query, (table, time.time(), _listed(keys))))

    read = transaction(_read)

    @transaction
    def swap(
        self, table: str, key: str, old: str | None, new: str | None, seconds: float | None = None
    ) -> bool:
        if (current := self._read(table, [key]).get(key)) not in (old, new):
            return False
        if table in LASTING and current != new:
            self._changes(
                "REPLACE INTO state VALUES (?, ?, ?, NULL)", VERSIONS, table, uuid.uuid4().hex
            )
        if new is None:
            self._changes("DELETE FROM state WHERE tbl = ? AND key = ?", table, key)
        else:
            expiry = None if seconds is None else time.time() + seconds
            self._changes("REPLACE INTO state VALUES (?, ?, ?, ?)", table, key, new, expiry)
        return True
