"""A model that fails on everything is neither apologised for nor called healthy."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from engine.errors import BackchatError
from engine.queue.switch import WORKERS
from engine.settings import Settings
from engine.worker.loop import Worker
from tests.engine.monitoring.test_monitor import monitored
from tests.engine.worker.test_worker import collect, message
from tests.support.running import eventually, until, working
from tests.support.scrape import becomes


@pytest.fixture
def settings(catalog):
    return Settings(decode="greedy", burst_seconds=0, takeover_seconds=1)


@asynccontextmanager
async def faulty(store, settings, fails):
    worker, stop = Worker(store, settings), asyncio.Event()
    await worker.start("sailor")
    respond = worker.responder.respond
    worker.responder.respond = lambda *job: 1 / 0 if fails(*job) else respond(*job)
    running = asyncio.create_task(worker.run(stop))
    yield worker, running
    stop.set()
    await asyncio.wait([running])


async def test_its_chats_go_to_another_worker_and_it_returns_once_it_works(store, settings):
    faults = ["a fault"]

    async def has_dropped_out():
        return not await store.read(WORKERS)

    async with (
        faulty(store, settings, lambda *_: faults) as (worker, _),
        monitored(store, worker=worker.state) as address,
    ):
        await store.accept([message(1, "Say red"), message(2, "Say blue")])
        await becomes(f"{address}/healthz", 503, worker="failing")
        await eventually(has_dropped_out)
        async with working(store, settings):
            assert {reply.text for reply in await collect(store, 2)} == {"Ahoy red", "Ahoy blue"}
        faults.clear()
        await becomes(f"{address}/readyz", 200)
        await store.accept([message(3, "Say red")])
        assert (await collect(store, 1))[0].text == "Ahoy red"


async def test_if_it_lasts_the_worker_ends_and_the_messages_wait(store, settings):
    brief = settings.model_copy(update={"stuck_seconds": 1})
    await store.accept([message(1, "Say red")])
    async with faulty(store, brief, lambda *_: True) as (_, running):
        with pytest.raises(BackchatError, match="No model can answer"):
            await running
    assert await store.depth("telegram:1") == (1, 0)


async def test_the_starter_answers_for_one_broken_checkpoint(store, settings):
    async with faulty(store, settings, lambda model, _: model.name == "sailor") as (worker, _):
        await store.accept([message(1, "Say red")])
        (reply,) = await collect(store, 1)
        assert (reply.notice, bool(reply.text), worker.state()) == (None, True, "degraded")


async def test_one_chats_bad_messages_leave_it_serving_but_everyones_do_not(store, settings):
    async with faulty(store, settings, lambda _, batch: "Say" in batch[0].turns[-1]) as (worker, _):
        for _ in range(4):
            await store.accept([message(1, "Say red")])
            assert (await collect(store, 1))[0].notice == "failed"
        assert worker.state() == "serving"
        await store.accept([message(2, "Say red"), message(3, "Say red")])
        await until(lambda: worker.state() == "degraded")
