"""The store on Redis, for several processes or hosts. The `.lua` files hold the operations."""

from collections.abc import Collection, Sequence

from engine.queue.messages import (
    SILENT_OUTCOMES,
    ChatJob,
    ChatKey,
    Commit,
    Exchange,
    Message,
    Outcome,
    Reply,
    read_history,
)
from engine.queue.store.base import (
    LASTING,
    REDACTED,
    REPEATING_SOURCES,
    SEEN_SECONDS,
    SOURCE,
    Depth,
    Superseded,
    Verdict,
)
from engine.queue.store.redis_connection import RedisConnection


class RedisStore(RedisConnection):
    async def accept(
        self,
        messages: Sequence[Message],
        refused: Collection[int] = (),
        receiver: str = "",
        exempt: Collection[int] = (),
        stop_when_full: bool = False,
    ) -> list[Verdict]:
        verdicts: list[Verdict] | None = await self._run(
            "accept",
            stop_when_full=stop_when_full,
            receiver=receiver,
            messages=[
                {
                    "chat": str(m.chat),
                    "id": m.id,
                    "author": m.author,
                    "payload": self._payload(m),
                    "refused": i in refused,
                    "exempt": i in exempt,
                    "yields": m.yields,
                }
                for i, m in enumerate(messages)
            ],
            chat_limit=self.limits.chat_queue,
            bot_limit=self.limits.bot_queue,
            busy_chat_limit=self.limits.bot_queue_for_busy_chats,
            seen_seconds=SEEN_SECONDS,
        )
        if verdicts is None:
            raise Superseded
        return verdicts

    async def claim(self, count: int) -> list[ChatJob]:
        takeover_ms = round(self.limits.takeover_seconds * 1000)
        return [
            ChatJob(
                ticket,
                attempt,
                [Message.stored(chat, self._opened(message)) for message in messages],
                read_history(self._opened(history)),
            )
            for ticket, chat, attempt, messages, history in await self._run(
                "claim", count=count, takeover_ms=takeover_ms, solo_attempt=self.limits.solo_attempt
            )
        ]

    async def reissue(self, jobs: Sequence[ChatJob]) -> None:
        await self._run("reissue", jobs=[{"ticket": j.ticket, "chat": str(j.chat)} for j in jobs])

    async def commit(self, commits: Sequence[Commit]) -> list[bool]:
        rows = [
            {
                "ticket": c.ticket,
                "chat": str(c.reply.chat),
                "consumed": c.consumed,
                "outcome": c.outcome,
                "exchange": self._payload(c.exchange) if c.exchange and c.kept else None,
                "at": c.exchange and repr(c.exchange.at),
                "source": SOURCE + c.exchange.source if c.exchange and c.exchange.source else None,
                "replaces": c.replaces and {"author": c.replaces.author, "at": c.replaces.at},
                "reply": None if c.outcome in SILENT_OUTCOMES else self._payload(c.reply),
            }
            for c in commits
        ]
        kept = self.limits.history_exchanges
        return list(map(bool, await self._run("commit", commits=rows, history_exchanges=kept)))

    async def post(self, reply: Reply) -> None:
        await self._run(
            "post",
            chat=str(reply.chat),
            id=reply.id,
            reply=self._payload(reply),
            chat_limit=self.limits.chat_posts,
            bot_limit=self.limits.bot_posts,
            busy_chat_limit=self.limits.bot_posts,
            seen_seconds=SEEN_SECONDS,
        )

    async def seen(self, chat: ChatKey, message_id: str) -> bool:
        return bool(await self._run("seen", chat=str(chat), id=message_id))

    async def outbox(self, account: str, skip: Collection[ChatKey], count: int) -> list[Reply]:
        heads = await self._run("outbox", account=account, skip=list(map(str, skip)), count=count)
        return [Reply.stored(chat, self._opened(head)) for chat, head in heads]

    async def settle(self, results: Sequence[tuple[Reply, Outcome]]) -> None:
        rows = [
            {"chat": str(reply.chat), "id": reply.id, "covers": reply.covers, "outcome": outcome}
            for reply, outcome in results
        ]
        await self._run("settle", results=rows)

    async def reset(self, chat: ChatKey) -> None:
        await self._erase("reset", chats=[str(chat), str(chat.aside)])

    async def forget(self, author: str) -> None:
        await self._erase("forget", author=author, sources=REPEATING_SOURCES, redacted=REDACTED)

    async def clear(self, scope: str) -> None:
        await self._erase("clear", scope=scope)

    async def move(self, old: str, new: str) -> None:
        await self._run("move", old=old, new=new)

    async def oldest_waiting(self, account: str, count: int) -> list[Message]:
        heads = await self._run("oldest_waiting", account=account, count=count)
        return [Message.stored(chat, self._opened(head)) for chat, head in heads]

    async def depth(self, account: str) -> Depth:
        return Depth(*await self._run("depth", account=account))

    async def sweep(self) -> None:
        while await self._run("sweep", history_seconds=self.limits.history_seconds):
            pass
        after, accounts = "", set[str]()
        while chats := await self._run("repair", after=after, seconds=self.limits.queue_seconds):
            after = chats[-1]
            accounts.update(":".join(chat.split(":")[:2]) for chat in chats)
        for account in accounts:
            await self._run("recount", account=account)

    async def _in_slices(self, operation: str, scope: str) -> list[str]:
        after, found = f"{scope}:", []
        while after:
            after, more = await self._run(operation, scope=scope, after=after)
            found += more
        return found

    async def missed(self, scope: str) -> list[Exchange]:
        return Exchange.read_all(map(self._opened, await self._in_slices("missed", scope)))

    async def rooms(self, account: str) -> set[str]:
        return {ChatKey.parse(chat).room for chat in await self._in_slices("rooms", account)}

    async def _counts(self) -> dict[str, int]:
        flat = await self._run("counts")
        return dict(zip(flat[::2], map(int, flat[1::2]), strict=True))

    async def read(self, table: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        return dict(await self._run("read", table=table, keys=keys))

    async def swap(
        self, table: str, key: str, old: str | None, new: str | None, seconds: float | None = None
    ) -> bool:
        entry = {"table": table, "key": key, "old": old, "new": new, "seconds": seconds}
        swapped = await self._run("swap", **entry, lasting=table in LASTING)
        if swapped and table in LASTING:
            await self._refresh_copy()
        return bool(swapped)
