"""A store under the real intake, worker and delivery, on a platform that costs nothing."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from backchat.settings import AllSettings
from benchmarks.queue.crowd import Crowd, Row
from benchmarks.queue.rig import Rig
from bots.platform import Incoming, Platform, Receiver, Suggester
from bots.service import serve
from engine.queue import policy
from engine.queue.messages import ChatKey, Message, Reply
from engine.queue.store import open_store
from engine.queue.switch import ModelSelector

_BOT, _FIRST_ID = "7000000000", 5_000_000_000  # as long as Telegram's


class Direct(Platform):
    def __init__(self) -> None:
        super().__init__()
        self.crowd, self._ids = Crowd(self._say), itertools.count()
        self._batches: asyncio.Queue[list[Incoming]] = asyncio.Queue()

    def _incoming(self, person: int, text: str) -> Incoming:
        number = str(_FIRST_ID + person)
        chat = ChatKey("telegram", _BOT, number)
        return Incoming(chat, str(next(self._ids)), f"telegram:{number}", text, direct=True)

    async def _say(self, lines: Sequence[tuple[int, str]]) -> None:
        self._batches.put_nowait([self._incoming(*line) for line in lines])

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        yield f"telegram:{_BOT}"

    async def listen(self, receive: Receiver, suggest: Suggester) -> None:
        while True:
            await receive(await self._batches.get())

    async def send(self, reply: Reply, text: str, part: int) -> None:
        self.crowd.hear(int(reply.chat.chat) - _FIRST_ID, text)


@asynccontextmanager
async def _running(rig: Rig, kind: str) -> AsyncIterator[Crowd]:
    """SQLite in one process, as in `backchat run`; Redis with the worker in another."""
    if kind == "redis":
        rig.start_worker()
    settings, platform, stop = AllSettings(), Direct(), asyncio.Event()
    async with open_store(settings) as store, asyncio.TaskGroup() as parts:
        if kind == "sqlite":
            from benchmarks.queue.echo import started_worker

            parts.create_task((await started_worker(store, settings)).run(stop))
        parts.create_task(serve(platform, store, ModelSelector(store), settings, stop))
        yield platform.crowd
        stop.set()


async def _alone(chats: int, messages: int) -> Row:
    """Only the store's own five calls, one batch after another."""
    settings, ids, account = AllSettings(), itertools.count(), f"telegram:{_BOT}0"
    keys = itertools.cycle(
        ChatKey("telegram", f"{_BOT}0", str(_FIRST_ID + n)) for n in range(chats)
    )
    said = {"author": f"telegram:{_FIRST_ID}", "text": "What did you think of the film today?"}
    async with open_store(settings) as store:
        for count in (chats * settings.history_exchanges, messages):
            started, done = time.perf_counter(), 0
            while done < count:
                now, batch = time.time(), itertools.islice(keys, settings.batch_size)
                await store.accept(
                    [Message(chat=c, id=str(next(ids)), at=now, **said) for c in batch]
                )
                jobs = await store.claim(settings.batch_size)
                await store.commit([policy.answered(job, said["text"], now) for job in jobs])
                replies = await store.outbox(account, (), settings.batch_size)
                await store.settle([(reply, "answered") for reply in replies])
                done += len(replies)
        return {"per_s": round(done / (time.perf_counter() - started))}


async def measure(
    rig: Rig, kind: str, chats: int, messages: int, seconds: int
) -> AsyncIterator[tuple[str, Row]]:
    if kind == "redis":
        rig.start_redis()
    yield f"the store alone, {chats:,} chats, full histories", await _alone(chats, messages)
    async with _running(rig, kind) as crowd:
        regulars, kept = itertools.cycle(range(chats)), AllSettings().history_exchanges
        await crowd.flood(regulars, chats)
        empty = rig.stored_bytes()
        await crowd.flood(regulars, chats * kept)
        full = rig.stored_bytes()
        row = await crowd.throughput(rig, regulars, messages)
        each = (rig.stored_bytes() - full) / messages  # its id, which is kept for a day
        sizes = {"message": round(each), "history": round((full - empty) / chats - kept * each)}
        yield f"{chats:,} chats, full histories", row | {"stored_bytes": sizes}
        if seconds:
            yield "30 messages a second", await crowd.latency(regulars, 30 * seconds, 30)
        before = rig.stored_bytes()
        row = await crowd.throughput(rig, itertools.count(chats), messages)
        sizes = {"chat": round((rig.stored_bytes() - before) / messages - each)}
        yield "each message from a new chat", row | {"stored_bytes": sizes}
