"""Messages that have waited with Telegram, or that find their chat full, at default settings."""

import time

import pytest

from bots.inbound import queueing
from bots.locales import say
from engine.queue.store import open_store
from engine.settings import Settings
from tests.standins.telegram import TelegramStandIn
from tests.support.running import eventually, histories, until

GROUP = 50
CRY = "I want to kill myself"
pytestmark = pytest.mark.parametrize("app", [TelegramStandIn], ids=[""], indirect=True)


@pytest.fixture
async def small():
    async with open_store(Settings(chat_queue=2)) as store:
        yield store


async def say_earlier(app, seconds, user, text, group=None):
    app.now = lambda: time.time() - seconds
    await app.say(user, text, group=group, mention=group is not None)
    app.now = time.time


async def counted(store, name, number):
    async def reached():
        return (await store.counts()).get(name, 0) >= number

    await eventually(reached)
    return await store.counts()


@pytest.mark.parametrize(("people", "age"), [(40, 0), (250, 600)])
async def test_everyone_in_a_group_is_answered_after_downtime(app, start, store, people, age):
    for user in range(100, 100 + people):
        await say_earlier(app, age, user, f"from {user}", GROUP)
    async with start():
        heard = await app.texts(GROUP, people)
    assert heard == [f"echo: from {user}" for user in range(100, 100 + people)]
    assert await store.counts() == {"received": people, "answered": people}


async def test_a_persons_backlog_is_one_turn_that_the_care_check_reads(
    app, start_with_model, store
):
    lines = [*(f"Say red {n}" for n in range(59)), CRY]
    for n, line in enumerate(lines):  # the first have passed the deadline
        await say_earlier(app, 100 * (len(lines) - n), 1, line)
    async with start_with_model():
        assert await counted(store, "answered", 60) == {"received": 60, "answered": 60}
    assert list(histories(store).values()) == [[" ".join(lines)]]
    assert list(histories(store, "source").values()) == [["care"]]


async def test_in_a_group_each_persons_backlog_is_one_turn(app, start_with_model, store):
    for n in range(6):
        await say_earlier(app, 300 - n, 1 + n % 2, str(n), GROUP)
    async with start_with_model():
        await counted(store, "answered", 6)
    assert list(histories(store).values()) == [["0 2 4", "1 3 5"]]


async def test_a_backlog_past_the_deadline_expires_but_for_a_cry_for_help(
    app, start_with_model, store
):
    for user, text in enumerate(["Say red", CRY, "Say blue", "Say red"], 1):
        await say_earlier(app, 7200, user, text, GROUP)
    async with start_with_model():
        assert (await app.texts(GROUP, 2))[1] == say("en", "expired")
    assert await store.counts() == {"received": 4, "answered": 1, "expired": 3}
    assert list(histories(store, "source").values()) == [["care"]]


async def test_a_host_whose_clock_is_ahead_takes_no_message_for_an_old_one(
    app, start_with_model, monkeypatch
):
    class Later:
        monotonic = time.monotonic
        time = staticmethod(lambda: time.time() + 8 * 3600)

    for module in ("bots.clock", "bots.inbound.intake", "engine.worker.loop"):
        monkeypatch.setattr(f"{module}.time", Later)
    async with start_with_model():
        assert await app.ask(1, "Say red") == "Ahoy red"


async def test_a_flood_stays_a_flood_in_a_backlog_but_its_cries_for_help_pass(app, start, store):
    for text in ["spam"] * 35 + [CRY, "我不想活了", CRY, CRY]:
        await say_earlier(app, 600, 1, text)
    async with start():
        counts = await counted(store, "answered", 33)
    assert counts == {"received": 39, "answered": 33, "busy": 6}
    assert "echo: 我不想活了" in await app.texts(1, 34)


async def test_what_finds_its_chat_full_stays_unconfirmed_until_there_is_room(app, start, small):
    async with start(worker=None, store=small):
        app.now = lambda: time.time() + 2  # surely after the start
        for n in range(5):
            await app.say(1, str(n))
        await until(lambda: [c["timeout"] for c in app.server.calls["getUpdates"]].count(0) > 1)
        assert await small.counts() == {"received": 2}
    async with start(store=small):
        assert await app.texts(1, 5) == [f"echo: {n}" for n in range(5)]


@pytest.mark.parametrize(("user", "text"), [(2, "hello"), (1, "/id")])
async def test_a_full_chat_holds_up_no_other_and_no_command(app, start, small, user, text):
    async with start(worker=None, store=small):
        app.now = lambda: time.time() + 2
        for said in ("one", "two", "three", CRY):
            await app.say(1, said)
        await app.say(user, text)
        await until(lambda: not app.updates.unconfirmed)
    waiting = [(m.text, m.skipped) for job in await small.claim(9) for m in job.messages]
    assert waiting[:4] == [("one", False), ("two", False), (CRY, False), ("three", True)]


async def test_a_backlog_larger_than_the_bots_queue_waits_while_that_moves(
    app, start, store, monkeypatch
):
    monkeypatch.setattr(queueing, "_RETRY_SECONDS", 0.01)
    for user in range(1, 61):
        await say_earlier(app, 600, user, "hi")
    async with open_store(Settings(bot_queue=10)) as small, start(store=small):
        assert await counted(store, "answered", 60) == {"received": 60, "answered": 60}
