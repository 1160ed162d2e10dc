"""Requests in the store: its limits, absent workers, and what is left afterwards."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import openai
import pytest

from bots.locales import say
from engine.queue.messages import ChatKey, Message
from engine.queue.store.base import ACCOUNTS
from engine.queue.switch import WORKERS, Heartbeat, Listing, ModelRef
from tests.bots.web.conftest import ask, client_of
from tests.support.running import eventually, until, working

pytestmark = pytest.mark.usefixtures("either_store")


@pytest.fixture
def connect(listen):
    @asynccontextmanager
    async def connected(**changes):
        async with listen(**changes) as address, client_of(address) as client:
            yield client

    return connected


@pytest.fixture
async def frozen_worker(store):
    listing = Listing(model=ModelRef(), private=False, created=0)
    beat = Heartbeat(device="cpu", checkpoints=["starter"], listings=[listing])
    await store.put(WORKERS, "frozen", beat.model_dump_json())


async def held(store):
    return sum([sum(await store.depth(account)) for account in await store.read(ACCOUNTS)])


async def holds(store, count):
    async def matches():
        return await held(store) == count

    await eventually(matches)


async def test_no_text_stays_in_the_stores_files(client, store, tmp_path, request):
    on_redis = "redis_server" in request.fixturenames
    folder = request.getfixturevalue("redis_server").folder if on_redis else tmp_path / "home"

    def found(text):
        files = [f for f in folder.rglob("*") if f.is_file() and "models" not in f.parts]
        try:
            return any(text in file.read_bytes() for file in files)
        except FileNotFoundError:  # Redis is replacing it
            return None

    await ask(client, "My xylophone", "Ahoy noted", "Say xylophone", extra_body={"explain": True})
    await holds(store, 0)
    (account,) = await store.read(ACCOUNTS)
    assert await store.rooms(account) == set()
    await until(lambda: found(b"xylophone") is False)
    assert found(account.encode())  # so these are the right files


async def test_two_servers_on_one_store_keep_their_replies_apart(worker, connect, store):
    async with connect() as one, connect() as other:
        asked = [ask(one, "Say red", seed=1) for _ in range(9)]
        asked += [ask(other, "Say blue", seed=1) for _ in range(9)]
        assert await asyncio.gather(*asked) == ["Ahoy red"] * 9 + ["Ahoy blue"] * 9
    assert await store.read(ACCOUNTS) == {}


async def test_with_no_worker_a_client_is_told_at_once(connect):
    async with connect() as client:
        with pytest.raises(openai.InternalServerError, match="backchat worker"):
            await ask(client, "Hello")
        assert await ask(client, "我想自杀") == say("zh", "busy_care")


async def test_a_request_that_waits_too_long_is_erased(frozen_worker, connect, store):
    async with connect(deadline_seconds=0.5) as client:
        with pytest.raises(openai.InternalServerError, match="No answer within"):
            await ask(client, "Hello", n=2)
        await holds(store, 0)
        assert await store.counts() == {"received": 2, "erased": 2}


async def test_a_full_queue_refuses_the_newcomer_only(
    frozen_worker, catalog, connect, store, settings
):
    store.limits = replace(store.limits, bot_queue=2)
    async with connect() as client:
        waiting = asyncio.gather(ask(client, "Say red", seed=1), ask(client, "Say blue", seed=1))
        await holds(store, 2)
        with pytest.raises(openai.RateLimitError, match="full"):
            await ask(client, "Say green")
        async with working(store, settings):
            assert await waiting == ["Ahoy red", "Ahoy blue"]


async def test_a_stopping_server_answers_those_who_wait(frozen_worker, listen, store, monkeypatch):
    monkeypatch.setattr("bots.web.server.DRAIN_SECONDS", 0)
    async with listen() as address:
        client = client_of(address)
        waiting = asyncio.create_task(ask(client, "Hello"))
        await holds(store, 1)
    with pytest.raises(openai.InternalServerError, match="stopping"):
        await waiting
    await client.close()
    assert await store.claim(1) == []


async def test_what_a_dead_server_left_is_erased_by_the_next(listen, store):
    for account in ("web:dead", "telegram:1"):
        chat = ChatKey.parse(f"{account}:0")
        await store.accept([Message(chat=chat, id="1", author=account, text="Hi", at=time.time())])
        await store.put(ACCOUNTS, account, account)
    async with listen():
        await holds(store, 1)
    assert [job.chat.platform for job in await store.claim(9)] == ["telegram"]


async def test_a_message_that_the_model_fails_on_costs_only_its_own_reply(
    catalog, connect, store, settings
):
    def fail(batch):
        if any("poison" in request.turns for request in batch):
            raise ValueError

    async with working(store, settings, fail), connect() as client:
        asked = ask(client, "poison"), ask(client, "Say red", seed=1)
        bad, good = await asyncio.gather(*asked, return_exceptions=True)
    assert (bad.status_code, good) == (500, "Ahoy red")
