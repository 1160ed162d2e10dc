"""The store in a SQLite file, for one machine.

A statement costs more to start than to run on one row, so each takes a whole batch, as JSON.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from engine.queue.messages import (
    SILENT_OUTCOMES,
    ChatJob,
    ChatKey,
    Commit,
    Message,
    Outcome,
    Reply,
    digest,
    read_history,
)
from engine.queue.store.base import (
    RECEIVERS,
    SOURCE,
    Depth,
    Superseded,
    Verdict,
)
from engine.queue.store.sqlite_file import LISTED, PADDING, PAYLOAD, listed, transaction
from engine.queue.store.sqlite_upkeep import SqliteUpkeep


class SqliteStore(SqliteUpkeep):
    def _is_new(self, chat: ChatKey, message_id: str) -> bool:
        query = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)"
        return self._changes(query, chat.room, message_id, time.time()) == 1

    def _insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            values = f"NULL{', ?' * (len(rows[0]) - 1)}, {PADDING} || ?"  # the last is the payload
            self._db.executemany(f"INSERT INTO {table} VALUES ({values})", rows)

    def _delete(self, table: str, ids: Iterable[int]) -> None:
        self._changes(f"DELETE FROM {table} WHERE id IN {LISTED}", listed(ids))

    def _queues(self, table: str, columns: str, chats: Iterable[str]) -> dict[str, list[Any]]:
        """Each chat's rows, the oldest first."""
        query = f"SELECT chat, {columns} FROM {table} WHERE chat IN {LISTED} ORDER BY chat, id"
        queues = defaultdict(list)
        for chat, *row in self._db.execute(query, [listed(chats)]):
            queues[chat].append(row)
        return queues

    def _held(self, chats: Iterable[str]) -> Counter[str]:
        """How many messages and replies each of these chats holds, and each account."""
        query = f"""SELECT chat FROM waiting WHERE chat IN {LISTED}
                    UNION ALL SELECT chat FROM outbox WHERE chat IN {LISTED}"""
        held = Counter(self._column(query, *[listed(chats)] * 2))
        held.update(dict(self._db.execute("SELECT account, n FROM held")))
        return held

    def _consume_tickets(self, tickets: Iterable[str]) -> dict[str, str]:
        """The fence. Deletes the tickets, and returns the valid ones with their chats."""
        query = f"SELECT id, chat FROM tickets WHERE id IN {LISTED}"
        good = dict(self._db.execute(query, [listed(map(int, tickets))]))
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
            if message.yields:
                full = 2 * held[chat] >= limits.chat_queue or 2 * held[account] >= limits.bot_queue
            elif full and stop_when_full and i not in refused:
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
                          (SELECT group_concat(ltrim(payload), char(10))
                           FROM (SELECT payload FROM history WHERE chat = t.chat ORDER BY id))
                   FROM tickets AS t WHERE claimed <= ? OR claimed > ? ORDER BY id LIMIT ?"""
        # A claim in the future was made before the clock was set back.
        overdue = now - self.limits.takeover_seconds, now + 1
        found = self._db.execute(query, (*overdue, count)).fetchall()
        solo = self.limits.solo_attempt
        retried = next((row for row in found if row[2] >= solo), None)
        if not (found := [row for row in found if row[2] < solo or row is retried]):
            return []
        query = f"UPDATE tickets SET attempt = attempt + 1, claimed = ? WHERE id IN {LISTED}"
        self._changes(query, now, listed(row[0] for row in found))
        waiting, jobs = self._queues("waiting", PAYLOAD, (row[1] for row in found)), []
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
            if commit.kept and (exchange := commit.exchange):
                rows.append((chat, exchange.author, exchange.at, exchange.model_dump_json()))
        self._insert("history", rows)
        query = """DELETE FROM history WHERE id IN (
                       SELECT h.id FROM json_each(?) AS c CROSS JOIN history AS h
                       WHERE h.chat = c.value AND h.id <= (
                           SELECT id FROM history WHERE chat = c.value
                           ORDER BY id DESC LIMIT 1 OFFSET ?))"""
        self._changes(query, listed(commits), self.limits.history_exchanges)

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
        self._add_replies([c.reply for c in passed.values() if c.outcome not in SILENT_OUTCOMES])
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
        query = f"""SELECT chat, {PAYLOAD} FROM outbox AS head
                    WHERE account = ? AND chat NOT IN {LISTED}
                      AND id = (SELECT min(id) FROM outbox WHERE chat = head.chat)
                    ORDER BY id LIMIT ?"""
        heads = self._db.execute(query, (account, listed(map(str, skip)), count))
        return [Reply.stored(*head) for head in heads]

    @transaction
    def settle(self, results: Sequence[tuple[Reply, Outcome]]) -> None:
        chats = [str(reply.chat) for reply, _ in results]
        unsent = self._queues("outbox", f"id, reply_id, {PAYLOAD}", chats)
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

    @transaction
    def oldest_waiting(self, account: str, count: int) -> list[Message]:
        query = f"""SELECT t.chat, {PAYLOAD}
                    FROM (SELECT id, chat FROM tickets ORDER BY id LIMIT ?) AS t
                    JOIN waiting AS w ON w.id = (SELECT min(id) FROM waiting WHERE chat = t.chat)
                    WHERE t.chat GLOB ? ORDER BY t.id"""
        return [Message.stored(*row) for row in self._db.execute(query, (count, f"{account}:*"))]

    @transaction
    def depth(self, account: str) -> Depth:
        query = """SELECT (SELECT count(*) FROM waiting WHERE account = :account),
                          (SELECT count(*) FROM outbox WHERE account = :account)"""
        return Depth(*self._db.execute(query, {"account": account}).fetchone())
