"""What is left of a process's rights once another has waited for its lease, on both stores."""

import asyncio
from dataclasses import replace

import pytest

from backchat.settings import AllSettings
from bots.outbound.delivery import Delivery
from bots.state.bot import Bot
from bots.state.lease import Lease
from engine.lifecycle import race
from engine.queue.messages import ChatKey, Reply
from engine.queue.store.base import RECEIVERS, Superseded
from engine.queue.switch import ModelSelector
from tests.bots.test_service import FakePlatform, said
from tests.engine.queue.store.test_store import ACCOUNT, message
from tests.support.running import serving, until


@pytest.fixture(params=["sqlite", "redis"])
def settings(request):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    return AllSettings(redis_url=url)


async def test_a_process_that_was_frozen_cannot_store_old_messages_behind_newer_ones(store):
    frozen, spare = Lease(store, ACCOUNT, 0.1), Lease(store, ACCOUNT, 60)
    await frozen.acquire()
    await store.accept([message(1, "first")], receiver=frozen.owner)
    await spare.acquire()
    await store.accept([message(1, "third")], receiver=spare.owner)
    await spare.release()

    with pytest.raises(Superseded):
        await store.accept([message(1, "second")], receiver=frozen.owner)
    await frozen.acquire()
    await store.accept([message(1, "fourth")], receiver=frozen.owner)
    (job,) = await store.claim(1)
    assert [waiting.text for waiting in job.messages] == ["first", "third", "fourth"]


@pytest.mark.parametrize("command", [None, "reset"])
async def test_a_superseded_bot_drops_what_it_held_and_serves_again_later(store, settings, command):
    platform = FakePlatform()
    async with serving(platform, store, settings):
        platform.incoming.put_nowait([said("first")])
        await platform.texts(1)
        await store.put(RECEIVERS, "platform:1", "a process that has served meanwhile")
        platform.incoming.put_nowait([replace(said("stale"), command=command)])
        platform.incoming.put_nowait([said("fresh")])
        assert await platform.texts(2) == ["echo: first", "echo: fresh"]


async def test_a_lease_is_not_kept_once_another_has_come_and_gone(store):
    frozen, spare = Lease(store, ACCOUNT, 0.1), Lease(store, ACCOUNT, 60)
    await frozen.acquire()
    await spare.acquire()
    await spare.release()
    await asyncio.wait_for(frozen.keep(), 30)
    assert await store.get("leases", ACCOUNT) is None


async def test_nothing_is_sent_under_a_lease_that_may_have_run_out(store, settings):
    platform, lease = FakePlatform(), Lease(store, "platform:1", 0.5)
    bot = Bot(platform, "platform:1", store, ModelSelector(store), settings)
    await lease.acquire()
    await asyncio.sleep(0.5)
    await store.post(Reply(chat=ChatKey("platform", "1", "1"), id="1", author="", text="Hi", at=0))

    await race(Delivery(bot, lease).run(), asyncio.sleep(0.2))
    assert not platform.sent
    await race(Delivery(bot, lease).run(), lease.keep(), platform.texts(1))
    assert platform.sent == ["Hi"]


async def test_a_send_that_a_freeze_interrupts_goes_no_further_and_can_be_cancelled(
    store, settings
):
    platform, frozen, steps = FakePlatform(), Lease(store, "platform:1", 60), []

    async def send(*_):
        frozen._renewed -= 60
        steps.append("begun")
        try:
            await asyncio.sleep(0)
            steps.append("written")
        finally:
            await asyncio.sleep(0)
            steps.append("closed")

    async def a_while_later():
        await until(lambda: steps)
        await asyncio.sleep(0.2)

    platform.send = send
    bot = Bot(platform, "platform:1", store, ModelSelector(store), settings)
    await frozen.acquire()
    await store.post(Reply(chat=ChatKey("platform", "1", "1"), id="1", author="", text="Hi", at=0))
    await race(Delivery(bot, frozen).run(), a_while_later())
    assert steps == ["begun", "closed"]


async def test_after_an_outage_the_holder_may_renew_its_lease_before_a_spare_takes_it(
    store, monkeypatch
):
    holder, spare = Lease(store, ACCOUNT, 60), Lease(store, ACCOUNT, 0.2)
    get, back = store.get, asyncio.Event()

    async def get_after_an_outage(table, key):
        monkeypatch.setattr(store, "get", get)
        await asyncio.sleep(0.2)
        await holder.release()  # as if it had run out meanwhile
        found = await get(table, key)
        back.set()
        return found

    await holder.acquire()
    monkeypatch.setattr(store, "get", get_after_an_outage)
    waiting = asyncio.create_task(spare.acquire())
    await back.wait()
    assert await store.swap("leases", ACCOUNT, None, holder.owner, 60)
    assert not waiting.done()
    await holder.release()
    await waiting
