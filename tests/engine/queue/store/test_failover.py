"""Nothing that the store has confirmed is lost when Redis's master changes."""

import asyncio
import itertools
import signal
from contextlib import asynccontextmanager

import pytest

from engine.errors import BackchatError
from engine.queue.store import open_store, redis_client
from engine.queue.store.base import WORK
from engine.settings import Settings
from tests.engine.queue.store.steps import answer, message, send_all
from tests.support.running import until


@asynccontextmanager
async def traffic(store):
    """Messages arrive one after another, and afterwards each must be answered once."""
    confirmed, stop = [], asyncio.Event()

    async def say():
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            await store.accept([message(n, str(n))])
            confirmed.append(f"re {n}")
            await store.wait(WORK, 0.01)
            await store.wait("quiet", 0.01)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(say())
        await until(lambda: len(confirmed) > 3)
        yield
        before = len(confirmed)
        await until(lambda: len(confirmed) > before + 3)
        stop.set()
    await store.commit([answer(job) for job in await store.claim(1024)])
    assert sorted(reply.text for reply in await send_all(store)) == sorted(confirmed)


async def test_a_master_that_dies_with_its_replica_behind_loses_nothing(redis_sentinel):
    async with open_store(Settings(redis_url=redis_sentinel.url)) as store, traffic(store):
        redis_sentinel.replica.send_signal(signal.SIGSTOP)
        with redis_sentinel.master.client() as client:
            client.client_kill_filter(_type="replica")
        await asyncio.sleep(0.5)
        redis_sentinel.master.kill()
        redis_sentinel.replica.send_signal(signal.SIGCONT)
        await asyncio.to_thread(redis_sentinel.await_promotion)
        await asyncio.to_thread(redis_sentinel.start_replica)


async def test_writes_leave_an_old_master_that_still_takes_them(redis_sentinel):
    async with open_store(Settings(redis_url=redis_sentinel.url)) as store, traffic(store):
        await asyncio.to_thread(redis_sentinel.switch_over)
    with redis_sentinel.master.client() as client:
        counts = client.hgetall("backchat:counts")
    assert counts["received"] == counts["answered"]


async def test_the_store_goes_on_without_a_replica_that_has_died(
    redis_sentinel, monkeypatch, caplog
):
    monkeypatch.setattr(redis_client, "PATIENCE_SECONDS", 0.5)
    async with open_store(Settings(redis_url=redis_sentinel.url)) as store, traffic(store):
        redis_sentinel.replica.kill()
    assert "lost a replica" in caplog.text


@pytest.mark.parametrize(
    ("refuse", "allow"),
    [
        ("REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
    ],
)
async def test_a_server_that_refuses_writes_is_waited_for_on_new_connections(
    redis_server, caplog, refuse, allow
):
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        with redis_server.client() as client:
            waiting = asyncio.create_task(store.wait("quiet", 1))
            await until(lambda: client.info()["blocked_clients"])
            client.execute_command(*refuse.format(port=redis_server.port).split())
            accepting = asyncio.create_task(store.accept([message(1, "a")]))
            # Behind a name or a proxy, only a new connection reaches the new master.
            opened = client.info()["total_connections_received"]
            await until(lambda: client.info()["total_connections_received"] > opened + 3)
            client.execute_command(*allow.split())
        assert await asyncio.gather(accepting, waiting) == [["accepted"], None]


async def test_a_wrong_name_or_password_for_sentinel_is_one_line(redis_sentinel):
    for right, wrong, reason in [("Chats", "chats", "'chats'"), ("watch-", "x", "password")]:
        with pytest.raises(BackchatError, match=reason) as raised:
            async with open_store(Settings(redis_url=redis_sentinel.url.replace(right, wrong))):
                pass
        assert "4712" not in str(raised.value)
        assert len(str(raised.value)) < 250


def test_an_address_may_list_several_sentinels_and_its_passwords_are_secret():
    url = "rediss+sentinel://a:1,b,c:3/name?sentinel_password=watch"
    assert {"watch", "hush"} <= set(Settings(redis_password="hush", redis_url=url).secrets())
    for wrong in ("redis+sentinel://a:1", "redis+sentinel://a:1,b:x/name", "redis://a:1,b:2/0"):
        with pytest.raises(ValueError, match="mymaster"):
            Settings(redis_url=wrong)
