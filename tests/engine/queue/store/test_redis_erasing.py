"""Erased text leaves Redis's files, or was never readable in them."""

import json

import pytest

from engine.queue.store import open_store, redis_keys
from engine.queue.store.redis_keys import DAY, DayKey
from engine.settings import Settings
from tests.engine.queue.store.steps import chat, converse, history, message, on_disk
from tests.support.redis_sentinel import RedisSentinel
from tests.support.redis_server import RedisServer
from tests.support.running import until

READABLE = {"rdbcompression": "no"}


def secret(where=1, text="my secret", author="me"):
    return message(where, "id", author).model_copy(update={"text": text, "quoted": text})


@pytest.fixture
def started(tmp_path):
    servers = []

    def start(**options):
        servers.append(server := RedisServer(tmp_path / "redis"))
        server.folder.mkdir()
        server.start(**READABLE, **options)
        return server

    yield start
    for server in servers:
        server.kill()


@pytest.mark.parametrize(
    "erase",
    [lambda s: s.forget("me"), lambda s: s.reset(chat(1)), lambda s: s.clear(chat(1).room)],
    ids=["forget", "reset", "clear"],
)
async def test_the_append_only_file_is_rewritten_and_no_snapshot_is_made(started, erase):
    server = started()
    async with open_store(Settings(redis_url=server.url)) as store:
        await converse(store, secret())
        await converse(store, secret(2, "stays here", "you"))
        assert b"my secret" in on_disk(server.folder)
        await erase(store)
        await until(lambda: b"my secret" not in on_disk(server.folder))
        assert 0 < store.leftover_seconds <= 300
    assert b"stays here" in on_disk(server.folder)
    assert not (server.folder / "dump.rdb").exists()


async def test_a_snapshot_is_replaced_even_by_a_process_that_is_stopping(started):
    server = started(appendonly="no", save="3600 1")
    async with open_store(Settings(redis_url=server.url)) as store:
        await converse(store, secret())
        with server.client() as client:
            client.save()
        assert b"my secret" in on_disk(server.folder)
        await store.forget("me")
    assert b"my secret" not in on_disk(server.folder)
    assert [file.name for file in server.folder.iterdir()] == ["dump.rdb"]


async def test_a_replicas_files_and_expired_text_are_covered(tmp_path):
    with RedisSentinel(tmp_path / "all", **READABLE) as servers:
        async with open_store(Settings(redis_url=servers.url)) as store:
            await converse(store, secret(), at=1000)
            await until(lambda: b"my secret" in on_disk(servers.replica.folder))
            await store.sweep()
            await until(lambda: b"my secret" not in on_disk(tmp_path / "all"))


@pytest.fixture
def host(tmp_path):
    def open_on(server, name):
        return open_store(Settings(redis_url=server.url, home=tmp_path / name))

    return open_on


def key_of(folder):
    (file,) = folder.glob("redis-*/key.json")
    return DayKey.model_validate_json(file.read_bytes())


async def test_a_managed_redis_saves_neither_text_nor_key(started, host, tmp_path):
    server = started(**{"rename-command": ["BGREWRITEAOF", ""]})
    async with host(server, "first") as store:
        await converse(store, secret(text="my secret 秘密"))
        await store.reset(chat(2))
        assert store.leftover_seconds == 8 * DAY
    async with host(server, "new") as store:  # while no other process runs
        assert await history(store, 1) == ["my secret 秘密"]
    with server.client() as client:
        client.save()
    key, saved = key_of(tmp_path / "new"), on_disk(server.folder)
    assert b"sealed_said" in saved
    for hidden in ("my secret", "秘密", *(key.on(key.day + n).secret for n in range(9))):
        assert hidden.encode() not in saved


async def test_the_key_to_a_days_text_is_destroyed_once_that_has_expired(
    started, host, tmp_path, monkeypatch
):
    server, day = started(), 20_000
    server.restrict()

    async def today(_redis):
        return day

    monkeypatch.setattr(redis_keys, "today", today)
    async with host(server, "a") as store, host(server, "b"):
        await converse(store, secret())
        first = key_of(tmp_path / "a")
        for day in (20_007, 20_008):
            await until(lambda day=day: {key_of(tmp_path / h).day for h in "ab"} == {day - 7})
            with server.client() as client:
                (stored,) = client.lrange(f"backchat:history:{chat(1)}", 0, -1)
                old = [first.on(n).pointer.split()[1] for n in range(first.day, day - 7)]
                assert not any(client.script_exists(*old))
            opened = json.loads(store._opened(stored)).get("said")
            assert opened == ("my secret" if day == 20_007 else None)


async def test_a_host_brings_the_key_back_after_redis_has_restarted(
    started, host, monkeypatch, caplog
):
    server = started(**(managed := {"rename-command": ["BGSAVE", ""]}))
    async with host(server, "a") as store:
        await converse(store, secret())
    server.kill()
    server.start(**managed)
    async with host(server, "a"), host(server, "b") as store:
        assert await history(store, 1) == ["my secret"]

    server.kill()
    server.start(**managed)
    monkeypatch.setattr(redis_keys, "OTHERS_SECONDS", 0)
    async with host(server, "c") as store:
        await converse(store, secret(2, "works again"))
        assert await history(store, 2) == ["works again"]
    assert "No host has the key" in caplog.text


async def test_a_running_process_follows_one_that_may_not_rewrite(started, host, caplog):
    server = started()
    async with host(server, "a") as early:
        await converse(early, secret(text="plain"))
        server.restrict()
        async with host(server, "b") as late:
            await converse(late, message(1, "sealed"))
        assert await history(early, 1) == ["plain", "sealed"]
    assert not caplog.records
