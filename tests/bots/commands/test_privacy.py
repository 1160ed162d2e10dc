"""What is kept and what is erased, on both platforms."""

import asyncio
import threading

import pytest

from bots.locales import say
from engine.queue.store import open_store
from engine.settings import Settings
from tests.support.running import ADMIN, histories

GROUP = 50


def on_disk(home, text):
    return any(text.encode() in file.read_bytes() for file in home.glob("backchat.db*"))


async def test_privacy_gives_the_limits_that_are_set(app, start):
    async with start(history_exchanges=5, history_days=2):
        assert "5 exchanges of each conversation for 2 days" in await app.run(1, "privacy")


async def test_forget_erases_every_chat_and_work_in_flight(app, start_with_model, store, home):
    entered, released = threading.Event(), threading.Event()

    def hold(batch):
        if "flying" in batch[0].turns[-1]:
            entered.set()
            assert released.wait(30)

    async with start_with_model(wrap=hold):
        await app.ask(1, "xylophone direct")
        await app.ask(1, "xylophone shared", group=GROUP)
        await app.ask(2, "Say blue", group=GROUP)
        await app.say(1, "marmalade, not for the bot", group=GROUP)
        await app.say(1, "xylophone flying")
        await asyncio.to_thread(entered.wait, 30)
        await app.say(1, "xylophone waiting", group=GROUP, mention=True)
        assert (on_disk(home, "xylophone"), on_disk(home, "marmalade")) == (True, False)
        assert await app.run(1, "forget") == say("en", "forgot")
        assert not on_disk(home, "xylophone")
        released.set()
    assert not on_disk(home, "xylophone")
    assert list(histories(store).values()) == [["Say blue"]]
    assert (len(app.sent[1]), len(app.sent[GROUP])) == (2, 2)


async def test_a_chats_data_goes_when_the_bot_is_removed(app, start_with_model, store, home):
    async with start_with_model():
        await app.run(ADMIN, "settings", "memory member", group=GROUP)
        await app.run(ADMIN, "model", "robot", group=GROUP)
        await app.say(1, "xylophone", group=GROUP, topic=7, mention=True)
        await app.replies(GROUP, 3)
        await app.remove_bot(GROUP)
        await app.ask(1, "Say red")
    assert list(histories(store).values()) == [["Say red"]]
    assert not on_disk(home, "xylophone")
    assert await store.read("pins") == await store.read("preferences") == {}


@pytest.mark.parametrize(("managed", "promise"), [(False, "5 minutes"), (True, "8 days")])
async def test_on_redis_the_reply_says_when_the_last_copy_goes(
    app, start, redis_server, managed, promise
):
    if managed:
        redis_server.restrict()
    async with open_store(Settings(redis_url=redis_server.url)) as store, start(None, store):
        for command in ("reset", "forget"):
            assert f"within {promise}" in await app.run(1, command)
