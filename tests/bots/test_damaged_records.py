"""One stored record that cannot be read stops neither a bot nor a worker."""

import sqlite3
import time
from contextlib import closing

import pytest
import redis

from backchat.settings import AllSettings
from bots.locales import say
from engine.queue.messages import Commit, Exchange, Message, _warn_once
from tests.bots.test_service import FakePlatform, said
from tests.support.running import serving, working

SECRET = "words-for-no-log"
LISTS = ("waiting", "history", "outbox")
pytestmark = pytest.mark.parametrize(
    "damage",
    [f'{{"text": "{SECRET}', f'{{"name": ["{SECRET}"]}}', f'{{"text": "\udcff\n{SECRET}"}}'],
    ids=["cut short", "another shape", "not UTF-8"],
)


@pytest.fixture(params=["sqlite", "redis"])
def settings(request, catalog):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    return AllSettings(redis_url=url, decode="greedy", device="cpu", burst_seconds=0, pacing=False)


def overwrite(settings, chat, damage):
    """The chat's first record in each list, and every entry of shared state."""
    stored = damage.encode(errors="surrogateescape")
    if settings.redis_url:
        with redis.Redis.from_url(settings.redis_url.get_secret_value()) as client:
            for table in LISTS:
                client.lset(f"backchat:{table}:{chat}", 0, stored)
            for table in client.keys("backchat:table:*"):
                client.hset(table, mapping=dict.fromkeys(client.hkeys(table), b"0 " + stored))
    else:
        with closing(sqlite3.connect(settings.home / "backchat.db")) as db, db:
            for table in LISTS:
                db.execute(f"UPDATE {table} SET payload = CAST(? AS TEXT)", [stored])
            db.execute("UPDATE state SET value = CAST(? AS TEXT)", [stored])


async def test_a_chat_goes_on_after_its_damaged_records(store, settings, damage, caplog):
    _warn_once.cache_clear()
    chat, now, platform = said("").chat, time.time(), FakePlatform()
    platform.render = lambda text: [text] if text else []
    first, second = (Message(chat=chat, id=n, author="telegram:1", text=n, at=now) for n in "ab")
    await store.accept([first, second])
    (job,) = await store.claim(1)
    exchange = Exchange(author=first.author, said="a", reply="a", at=now)
    await store.commit([Commit(job.ticket, 1, first.reply("a", now, covers=1), exchange)])
    for table, key in (
        ("workers", "other"),
        ("orders:platform:1", "old"),
        ("pins", chat.room),
        ("preferences", f"{chat.room} language"),
    ):
        await store.put(table, key, "whole")
    overwrite(settings, chat, damage)

    async with working(store, settings), serving(platform, store, settings, worker=None):
        platform.incoming.put_nowait([said("Say red")])
        assert await platform.texts(2) == [say("en", "expired"), "Ahoy red"]
        platform.incoming.put_nowait([said("/forget")])
        assert (await platform.texts(3))[2].startswith(say("en", "forgot"))
    assert "cannot be read" in caplog.text
    assert SECRET not in caplog.text
