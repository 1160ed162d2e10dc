"""Intake, commands and delivery, on a platform that is only a list."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from unittest.mock import AsyncMock

import pytest

from backchat.settings import AllSettings
from bots.commands.runner import CommandRunner
from bots.inbound.intake import Intake
from bots.locales import say
from bots.outbound.waiting import WaitingNotifier
from bots.platform import Incoming, Platform, SendLater, Undeliverable, parse_command
from bots.state.bot import Bot
from engine.lifecycle import race
from engine.queue.messages import ChatKey
from engine.queue.store.base import ACCOUNTS
from engine.queue.switch import ModelSelector
from tests.support.running import eventually, serving, until

NUMBERS = itertools.count()


class FakePlatform(Platform):
    def __init__(self, *faults):
        super().__init__()
        self.incoming, self.sent, self.faults = asyncio.Queue(), [], list(faults)

    @asynccontextmanager
    async def connect(self):
        yield "platform:1"

    async def listen(self, receive, suggest):
        while True:
            await receive(await self.incoming.get())

    def render(self, text):
        return text.split("|")

    async def send(self, reply, text, part):
        if self.faults and text == self.faults[0][0]:
            raise self.faults.pop(0)[1]
        self.sent.append(text)

    async def texts(self, count):
        async def enough():
            return len(self.sent) >= count

        await eventually(enough)
        return self.sent


def said(line, chat=1, author="telegram:1"):
    command, text = parse_command(line)
    key = ChatKey("platform", "1", str(chat))
    return Incoming(key, str(next(NUMBERS)), author, text, direct=True, command=command)


@pytest.fixture
def settings():
    return AllSettings(pacing=False, chat_queue=3, admins="telegram:9")


@pytest.fixture
def intake(store, settings):
    bot = Bot(FakePlatform(), "platform:1", store, ModelSelector(store), settings)
    return Intake(bot, CommandRunner(bot))


async def test_a_chat_that_must_wait_holds_up_no_other_and_stays_in_order(store, settings):
    platform = FakePlatform(("two", SendLater("429", 0.5)))
    async with serving(platform, store, settings):
        platform.incoming.put_nowait([said("one|two"), said("three"), said("other", chat=2)])
        sent = await platform.texts(4)
    assert sent[2:] == ["two", "echo: three"]
    assert await store.counts() == {"received": 3, "answered": 3}


async def test_a_permanent_error_is_counted_and_not_retried(store, settings):
    platform = FakePlatform(("echo: one", Undeliverable("blocked")))
    async with serving(platform, store, settings):
        platform.incoming.put_nowait([said("one"), said("two")])
        assert await platform.texts(1) == ["echo: two"]
    assert await store.counts() == {"received": 2, "answered": 1, "undeliverable": 1}


async def test_a_flood_gets_one_notice_in_its_language(store, settings):
    platform = FakePlatform()
    async with serving(platform, store, settings, worker=None):
        platform.incoming.put_nowait([*(said("你好") for _ in range(9)), said("/id")])
        notice, _ = await platform.texts(2)
    assert notice == say("zh", "busy")
    assert await store.counts() == {"received": 9, "busy": 4}  # and two wait to be read for care


async def test_a_replayed_batch_has_no_further_effect(store, intake):
    batch = [said("before"), said("/reset"), said("after")]
    await intake.receive(batch)
    await intake.receive(batch)
    (job,) = await store.claim(9)
    assert [message.text for message in job.messages] == ["after"]
    assert await store.counts() == {"received": 2, "erased": 1}


async def test_an_admins_command_survives_a_crash(store, settings, intake):
    await intake.receive([said("/default x", author="telegram:9")])
    platform = FakePlatform()
    async with serving(platform, store, settings):
        assert "No worker is running" in (await platform.texts(1))[0]


async def test_a_second_process_waits_for_the_lease_and_then_takes_over(store, settings):
    first, second = FakePlatform(), FakePlatform()
    second.incoming.put_nowait([said("for the second")])
    leader = serving(first, store, settings, worker=None)
    first_running = asyncio.Event()

    async def lead():
        async with leader:
            first.incoming.put_nowait([said("/id")])
            await first.texts(1)
            first_running.set()
            await asyncio.sleep(0.5)
            assert second.incoming.qsize() == 1

    leading = asyncio.create_task(lead())
    await first_running.wait()
    async with serving(second, store, settings):
        await leading
        assert await second.texts(1) == ["echo: for the second"]


async def test_pacing_spaces_out_a_chats_sends(store):
    platform = FakePlatform()
    platform.gap = lambda chat: 0.2
    async with serving(platform, store, AllSettings()):
        started = time.monotonic()
        platform.incoming.put_nowait([said("a|b"), said("c")])
        await platform.texts(3)
        assert time.monotonic() - started >= 0.4


async def test_stopping_sends_the_replies_that_pacing_has_held_back(store):
    platform = FakePlatform()
    platform.gap = lambda chat: 0.1
    async with serving(platform, store, AllSettings()):
        platform.incoming.put_nowait([said("a|b|c|d")])
        await platform.texts(1)
    assert platform.sent == ["echo: a", "b", "c", "d"]


async def test_a_bot_stops_though_its_store_went_away_as_it_began(store, settings, monkeypatch):
    monkeypatch.setattr("bots.service.DRAIN_SECONDS", 0)
    put, is_waiting = store.put, asyncio.Event()

    async def away_after_the_lease(table, *arguments):
        if table == ACCOUNTS:
            is_waiting.set()
            await asyncio.Future()
        await put(table, *arguments)

    store.put = away_after_the_lease
    async with asyncio.timeout(60), serving(FakePlatform(), store, settings):
        await is_waiting.wait()


async def test_an_outage_of_the_store_is_not_taken_for_a_missing_worker(store, intake):
    """The heartbeats have lapsed meanwhile, and the bot is back before its worker."""
    bot, looks = intake._bot, []
    bot.settings = AllSettings(takeover_seconds=3)

    async def workers():
        looks.append(bot.is_away)
        await asyncio.sleep(1.1 if len(looks) == 1 else 0)
        return []

    bot.selector.workers = workers
    await race(WaitingNotifier(bot).run(), until(lambda: bot.is_away))
    assert looks[:2] == [False, False]


async def test_a_bot_sweeps_old_history_without_any_worker(store, settings):
    store.sweep = AsyncMock()
    async with serving(FakePlatform(), store, settings, worker=None):
        await until(lambda: store.sweep.await_count)


async def test_a_command_that_crashes_does_not_stop_the_bot(store, settings):
    platform, store.forget = FakePlatform(), AsyncMock(side_effect=ValueError)
    async with serving(platform, store, settings):
        platform.incoming.put_nowait([said("/forget"), said("next")])
        assert await platform.texts(2) == [say("en", "failed"), "echo: next"]


async def test_half_a_surrogate_pair_is_stored(store, intake):
    await intake.receive([said("cut \ud83d")])
    assert (await store.claim(1))[0].messages[0].text == "cut ?"
