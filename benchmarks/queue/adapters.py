"""`backchat telegram` or `discord` over Redis. The driver's process is the platform's stand-in."""

import itertools
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from benchmarks.queue.crowd import Crowd, Row
from benchmarks.queue.rig import Rig
from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn

_SAMPLES = 10


@asynccontextmanager
async def _running(rig: Rig, name: str) -> AsyncIterator[Crowd]:
    standin: Any = {"telegram": TelegramStandIn, "discord": DiscordStandIn}[name](checked=False)

    async def say(lines: Sequence[tuple[int, str]]) -> None:
        for person, text in lines:
            await standin.say(person, text)

    async def record(sent: Any) -> None:
        crowd.hear(sent.chat, sent.text)

    crowd, standin.record = Crowd(say), record
    rig.start_redis()
    rig.start_worker()
    async with standin:
        os.environ.update(standin.env)
        adapter = rig.start("adapter", "backchat", name)
        await standin.ready()
        yield crowd
        adapter.kill()  # before the stand-in goes, which it would warn of


async def speed(rig: Rig, name: str, chats: int, messages: int) -> AsyncIterator[tuple[str, Row]]:
    async with _running(rig, name) as crowd:
        people = itertools.cycle(range(1, chats + 1))
        await crowd.flood(people, chats)
        row = await crowd.throughput(rig, people, messages)
        yield f"{chats:,} chats", row | {"adapter_mb": rig.resident_mb("adapter")}


async def memory(rig: Rig, name: str, chats: int, messages: int) -> AsyncIterator[tuple[str, Row]]:
    """Resident memory after each tenth of the messages."""
    async with _running(rig, name) as crowd:
        people = itertools.cycle(range(1, chats + 1))
        samples: dict[str, list[float]] = {"adapter": [], "worker": []}
        for _ in range(_SAMPLES):
            await crowd.flood(people, messages // _SAMPLES)
            for process, sizes in samples.items():
                sizes.append(rig.resident_mb(process))
        for process, sizes in samples.items():
            yield f"{process}, {messages:,} messages of {chats:,} chats", {"resident_mb": sizes}
