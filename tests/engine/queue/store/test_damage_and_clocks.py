"""A damaged SQLite file is named as such, and a clock that is set back holds nothing up."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
import redis

from engine.errors import BackchatError
from engine.queue.store import open_store
from engine.settings import Settings
from tests.engine.queue.store.steps import chat, converse, history, message
from tests.support.running import eventually

DAY = 86400


def damage(path, table, filler=b"\xff"):
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = db.execute(query, [table]).fetchone()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with path.open("r+b") as file:
            file.seek((page - 1) * size)
            file.write(filler * size)


@pytest.mark.parametrize("part", ["history", "history_chat", "seen", "cut short", "not SQLite"])
async def test_a_damaged_file_is_refused_in_one_line_and_left_as_it_is(home, part):
    path = home / "backchat.db"
    async with open_store(Settings()) as store:
        await converse(store, message(1, "a"))
    if " " in part:
        path.write_bytes(path.read_bytes()[: -1024 if part == "cut short" else 0] or b"x" * 999)
    else:
        damage(path, part, b"\0" if part == "seen" else b"\xff")
    before = path.read_bytes()
    with pytest.raises(BackchatError, match=r"^[^\n]*backchat.db is damaged[^\n]*$"):
        async with open_store(Settings()):
            pass
    assert path.read_bytes() == before


async def test_damage_that_comes_later_is_the_same_line(home):
    async with open_store(Settings()) as store:
        await converse(store, message(1, "a"))
        damage(home / "backchat.db", "history")
        with pytest.raises(BackchatError, match="is damaged"):
            await store.reset(chat(1))


async def test_a_file_that_was_rebuilt_from_a_dump_is_taken_up(home):
    path = home / "backchat.db"
    async with open_store(Settings()) as store:
        await converse(store, message(1, "a"))
    with closing(sqlite3.connect(path)) as db:
        dump = "\n".join(db.iterdump())
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"{dump} PRAGMA user_version = 2;")
    async with open_store(Settings()) as store:
        assert await history(store, 1) == ["a"]
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA page_size").fetchone() == (512,)


def move_redis_ahead(settings, ticket):
    """What Redis would hold, had its clock been a day ahead."""
    with redis.Redis.from_url(settings.redis_url.get_secret_value()) as client:
        expiry, rest = client.hget("backchat:table:leases", "bot").decode().split("/")
        client.hset("backchat:table:leases", "bot", f"{float(expiry) + DAY}/{rest}")
        client.incrbyfloat("backchat:claimed", DAY)
        assert client.xpending_range("backchat:tickets", "workers", ticket, ticket, 1)


async def test_a_lease_and_a_claim_end_though_the_clock_was_set_back(store, settings, monkeypatch):
    await store.accept([message(1, "a")])
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + DAY)
        assert await store.swap("leases", "bot", None, "crashed", 0.5)
        (job,) = await store.claim(1)
    if settings.redis_url:
        move_redis_ahead(settings, job.ticket)

    assert not await store.swap("leases", "bot", None, "next", 9)
    async with asyncio.timeout(10):
        await eventually(lambda: store.swap("leases", "bot", None, "next", 9))
    assert [job.attempt for job in await store.claim(1)] == [2]
    assert await store.claim(1) == []
