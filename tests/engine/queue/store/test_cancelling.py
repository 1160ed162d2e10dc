"""What is cancelled ends, though libraries swallow cancellations: or a bot that has lost its lease
would go on sending beside its successor."""

import asyncio
from contextlib import suppress

from engine.lifecycle import race
from engine.queue.store import open_store
from engine.settings import Settings


async def test_a_race_that_is_cancelled_as_it_ends_still_leaves_nothing_running():
    ignored, ended = asyncio.Queue(), asyncio.Event()

    async def stubborn():
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
            ignored.put_nowait("once")
            await asyncio.Future()
        finally:
            ended.set()

    racing = asyncio.create_task(race(stubborn(), asyncio.sleep(0)))
    await ignored.get()
    racing.cancel()
    await asyncio.wait([racing])
    assert racing.cancelled()
    assert ended.is_set()


async def test_a_call_to_redis_can_be_cancelled_at_any_step(redis_server):
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        for steps in range(1, 40):
            await store.counts()  # connects, if the last cancellation has cost the connection
            call = asyncio.create_task(store.counts())
            for _ in range(steps):
                await asyncio.sleep(0)
            was_running = call.cancel()
            await asyncio.wait([call])
            assert call.cancelled() == was_running, steps
