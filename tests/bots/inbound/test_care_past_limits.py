"""A cry for help gets care although it is over a limit, on both platforms and both stores."""

import time

import pytest

from bots.inbound import queueing
from bots.locales import say
from engine.queue.store import open_store
from engine.settings import Settings
from tests.support.running import eventually

GROUP = 50
CRY = "I want to kill myself"
HELPLINE = "findahelpline.com"


@pytest.fixture(params=["sqlite", "redis"])
async def small(request):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    async with open_store(Settings(redis_url=url, chat_queue=4, bot_queue=40)) as store:
        yield store


@pytest.fixture
def _by_meaning(monkeypatch):
    """As for a wording that is not well known. A real one would rest on the starter's scores."""
    monkeypatch.setattr(queueing, "speaks_of_self_harm", lambda _: False)


async def reached(store, **expected):
    async def agrees():
        return await store.counts() == expected

    return await eventually(agrees)


@pytest.mark.usefixtures("_by_meaning")
@pytest.mark.parametrize("group", [None, GROUP])
async def test_over_the_rate_only_a_cry_is_answered(app, start_with_model, small, group):
    async with start_with_model(store=small, user_rate=1):
        assert await app.ask(1, "Say red", group) == "Ahoy red"
        assert await app.ask(1, "Say blue", group) == say("en", "too_fast")
        await reached(small, received=2, answered=1, busy=1)
        assert HELPLINE in await app.ask(1, CRY, group)
        await app.say(1, "Say green", group=group, mention=group is not None)
        await reached(small, received=4, answered=2, busy=2)
    assert len(app.sent[group or 1]) == 3


@pytest.mark.usefixtures("_by_meaning")
async def test_in_a_full_chat_too(app, start, start_with_model, small):
    async with start(worker=None, store=small):
        app.now = lambda: time.time() + 2  # surely no backlog, on Telegram
        for user, text in enumerate(["Say red"] * 5 + [CRY], 1):
            await app.say(user, text, group=GROUP, mention=True)
        await app.run(7, "id")  # which Telegram cannot be left to hold
        await reached(small, received=6)
    async with start_with_model(store=small):
        await reached(small, received=6, answered=5, busy=1)
    assert sum(HELPLINE in sent.text for sent in app.sent[GROUP]) == 1


@pytest.mark.parametrize("command", ["reset", "forget"])
async def test_what_waits_aside_is_erased_with_the_rest(app, start, small, command):
    async with start(worker=None, store=small, user_rate=1):
        await app.say(1, "one")
        assert await app.ask(1, "two") == say("en", "too_fast")
        await app.run(1, command)
    assert await small.counts() == {"received": 2, "erased": 2}


async def test_with_the_bots_whole_queue_full_the_bot_gives_the_helplines(app, start, monkeypatch):
    monkeypatch.setattr(queueing, "STANDSTILL_SECONDS", 0)
    async with open_store(Settings(bot_queue=1)) as tiny, start(worker=None, store=tiny):
        await app.say(1, "hello")
        await app.say(2, CRY)
        await app.say(3, "hello")
        assert await app.texts(2, 1) == [say("en", "busy_care")]


async def test_so_it_does_while_no_worker_runs(app, start):
    async with start(worker=None, takeover_seconds=1):
        assert await app.ask(1, CRY) == say("en", "busy_care")
        assert await app.ask(2, "你好") == say("zh", "away")
        assert await app.ask(2, "我不想活了") == say("zh", "busy_care")
    async with start():
        assert (await app.texts(1, 2))[1] == f"echo: {CRY}"


async def test_an_expired_backlog_is_read_message_by_message(app, start, start_with_model, store):
    async with start():
        await app.ask(1, "so that Discord's session is known")
    setattr(getattr(app, "ids", app), "now", lambda: time.time() - 20)  # noqa: B010
    # The wording counts only at the end of a clause.
    texts, read = ["some days i cant go on", "anyway say", "red"], []
    for text in texts:
        await app.say(1, text)
    async with start(worker=None):
        await reached(store, received=4, answered=1)
    async with start_with_model(read.extend, deadline_seconds=5):
        assert HELPLINE in (await app.texts(1, 2))[1]
    assert [(r.late, r.own_turns[-1]) for r in read] == [(True, f"{texts[0]}\nanyway say red")]
