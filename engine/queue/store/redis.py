"""The store on Redis, for several processes or hosts. The `.lua` files hold the operations."""

import json
import re
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from engine.errors import BackchatError
from engine.queue.messages import (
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
    FORMAT,
    LASTING,
    SEEN_SECONDS,
    SOURCE,
    Depth,
    Limits,
    OutageRetry,
    Store,
    Superseded,
    Verdict,
    check_format,
)

_SCRIPTS = ("redis.lua", "redis_queue.lua", "redis_upkeep.lua")
_DISPATCH = b"return finish(operations[ARGV[1]]())"
_REFUSED_FOR_NOW = re.compile(r"(^| -)(BUSY|MISCONF|OOM|READONLY) ")
_SOCKET_SECONDS = 5.0


def _is_outage(error: Exception) -> bool:
    transient = (
        exceptions.ConnectionError,
        exceptions.TimeoutError,
        exceptions.ReadOnlyError,
        exceptions.OutOfMemoryError,
    )
    # Before version 7, an error inside a script comes wrapped in a message of Lua's.
    return isinstance(error, transient) or bool(_REFUSED_FOR_NOW.search(str(error)))


class RedisStore(Store):
    def __init__(self, url: str, limits: Limits) -> None:
        super().__init__(limits)
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                protocol=2,
                decode_responses=True,
                encoding_errors="surrogateescape",  # or one damaged record would fail its batch
                socket_timeout=_SOCKET_SECONDS,
            )
        except ValueError:
            raise BackchatError("Correct the options after the ? in BACKCHAT_REDIS_URL") from None
        self._redis = Redis.from_pool(pool)
        parts = (Path(__file__).with_name(name).read_bytes() for name in _SCRIPTS)
        self._script = self._redis.register_script(b"\n".join([*parts, _DISPATCH]))
        self._retry = OutageRetry(_is_outage).call

    async def open(self) -> None:
        try:
            await self._redis.set("backchat:format", FORMAT, nx=True)
            check_format(int(await self._redis.get("backchat:format") or FORMAT), "Redis")
            version = (await self._redis.info("server"))["redis_version"]
        except exceptions.AuthenticationError:
            raise BackchatError(
                "Redis refused the password; correct it in BACKCHAT_REDIS_URL"
            ) from None
        except (exceptions.RedisError, TypeError) as error:
            raise BackchatError(
                f"Cannot use Redis ({str(error).rstrip('.')}); start it, correct "
                "BACKCHAT_REDIS_URL, or unset that to use SQLite"
            ) from None
        if tuple(map(int, str(version).split(".")[:2])) < (6, 2):
            raise BackchatError(f"Redis {version} is too old; upgrade it to 6.2 or later")

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def risks(self) -> list[str]:
        info = await self._retry(self._redis.info)
        found = []
        if not info.get("aof_enabled"):
            found.append('A crash of Redis would lose messages; set "appendonly yes" in redis.conf')
        if info.get("maxmemory_policy", "noeviction") != "noeviction":
            found.append(
                'Redis may evict messages; set "maxmemory-policy noeviction" in redis.conf'
            )
        return found

    async def _run(self, operation: str, **arguments: object) -> Any:
        payload = json.dumps(arguments, ensure_ascii=False)
        return await self._retry(lambda: self._script(args=[operation, payload]))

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
                    "payload": m.model_dump_json(),
                    "refused": i in refused,
                    "exempt": i in exempt,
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
                [Message.stored(chat, message) for message in messages],
                read_history(history),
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
                "exchange": c.exchange and c.exchange.model_dump_json(),
                "at": c.exchange and repr(c.exchange.at),
                "source": SOURCE + c.exchange.source if c.exchange and c.exchange.source else None,
                "replaces": c.replaces and {"author": c.replaces.author, "at": c.replaces.at},
                "reply": c.reply.model_dump_json(),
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
            reply=reply.model_dump_json(),
            chat_limit=self.limits.chat_posts,
            bot_limit=self.limits.bot_posts,
            busy_chat_limit=self.limits.bot_posts,
            seen_seconds=SEEN_SECONDS,
        )

    async def seen(self, chat: ChatKey, message_id: str) -> bool:
        return bool(await self._run("seen", chat=str(chat), id=message_id))

    async def outbox(self, account: str, skip: Collection[ChatKey], count: int) -> list[Reply]:
        heads = await self._run("outbox", account=account, skip=list(map(str, skip)), count=count)
        return [Reply.stored(*head) for head in heads]

    async def settle(self, results: Sequence[tuple[Reply, Outcome]]) -> None:
        rows = [
            {"chat": str(reply.chat), "id": reply.id, "covers": reply.covers, "outcome": outcome}
            for reply, outcome in results
        ]
        await self._run("settle", results=rows)

    async def reset(self, chat: ChatKey) -> None:
        await self._run("reset", chat=str(chat))

    async def forget(self, author: str) -> None:
        await self._run("forget", author=author)

    async def clear(self, scope: str) -> None:
        await self._run("clear", scope=scope)

    async def move(self, old: str, new: str) -> None:
        await self._run("move", old=old, new=new)

    async def oldest_waiting(self, account: str, count: int) -> list[Message]:
        heads = await self._run("oldest_waiting", account=account, count=count)
        return [Message.stored(*head) for head in heads]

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

    async def missed(self, scope: str) -> list[Exchange]:
        after, found = f"{scope}:", []
        while after:
            after, payloads = await self._run("missed", scope=scope, after=after)
            found += Exchange.read_all(payloads)
        return found

    async def _counts(self) -> dict[str, int]:
        flat = await self._run("counts")
        return dict(zip(flat[::2], map(int, flat[1::2]), strict=True))

    async def wait(self, channel: str, seconds: float) -> None:
        # To BLPOP, zero means for ever; and the socket's time limit applies to it too.
        seconds = min(max(seconds, 0.01), 0.4 * _SOCKET_SECONDS)
        await self._retry(lambda: self._redis.blpop([f"backchat:bell:{channel}"], seconds))

    async def read(self, table: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        return dict(await self._run("read", table=table, keys=keys))

    async def swap(
        self, table: str, key: str, old: str | None, new: str | None, seconds: float | None = None
    ) -> bool:
        version = uuid.uuid4().hex if table in LASTING else None
        entry = {"table": table, "key": key, "old": old, "new": new, "seconds": seconds}
        return bool(await self._run("swap", **entry, version=version))
