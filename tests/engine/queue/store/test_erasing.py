"""Erased text is in no file of the store, by the time that the store names."""

import random
import re
import sqlite3
import stat
from contextlib import closing
from dataclasses import replace

import pytest

from engine.queue.store import open_store
from engine.settings import Settings
from tests.engine.queue.store.steps import answer, chat, converse, message, on_disk, send_all
from tests.support.running import until


async def test_forgetting_takes_what_the_model_may_have_repeated_to_others(store):
    await converse(store, message(1, "my secret", "me"), source="model")
    await converse(store, message(2, "elsewhere", "you"), source="model")
    await converse(store, message(1, "what?", "you"), source="model", reply="my secret")
    await converse(store, message(1, "hours?", "you"), source="book", reply="Nine")
    await converse(store, message(1, "again/再说", "you"), reply="my secret")  # mine is trimmed now
    await store.move(chat(1).room, chat(3).room)
    await store.accept([message(3, "next", "you"), message(2, "next", "you")])
    stale, _ = await store.claim(2)

    await store.forget("me")

    assert await store.commit([answer(stale)]) == [False]
    store.limits = replace(store.limits, takeover_seconds=0)
    assert {job.chat: [(e.said, e.reply) for e in job.history] for job in await store.claim(2)} == {
        chat(3): [("what?", "…"), ("hours?", "Nine"), ("again/再说", "…")],
        chat(2): [("elsewhere", "re elsewhere")],
    }


@pytest.mark.parametrize(("seed", "forgets"), [(0, False), (1, True)])
async def test_sqlite_keeps_no_copy_of_a_row_that_it_has_moved(home, seed, forgets):
    """Rows of many sizes come and go in no order, which makes SQLite rearrange its pages."""
    rng, chats = random.Random(seed), list(range(300))
    async with open_store(Settings(history_exchanges=4)) as store:
        for turn in range(12):
            await store.accept(
                [
                    message(n, str(turn), f"discord:{n}").model_copy(
                        update={"text": f"<{n:03}> " * rng.choice([1, 2, 5, 20, 90])}
                    )
                    for n in rng.sample(chats, 200)
                ]
            )
            await store.commit([answer(job) for job in await store.claim(300)])
            await send_all(store)
        rng.shuffle(chats)
        while chats:
            for n in (chats.pop() for _ in range(10)):
                await (store.forget(f"discord:{n}") if forgets else store.reset(chat(n)))
            found = {int(n) for n in re.findall(rb"<(\d{3})> ", on_disk(home))}
            assert found <= set(chats)
            assert len(found) >= 0.9 * len(chats)
        assert store.leftover_seconds == 0
        assert {stat.S_IMODE(file.stat().st_mode) for file in home.iterdir()} == {0o600}


async def test_sqlite_keeps_text_only_in_pages_that_it_never_moves(home):
    async with open_store(Settings()) as store:
        await converse(store, message(1, "<said>"), reply="<replied>")
        await store.accept([message(2, "<unsent>"), message(3, "<waiting>")])
        await store.commit([answer(job) for job in await store.claim(1)])
    file = (home / "backchat.db").read_bytes()
    size = int.from_bytes(file[16:18])
    # An overflow page begins with the next one's number, and a table's page with 5 or 13.
    found = re.finditer(rb'"(?:text|said|reply)":"[^"]*<(\w+)>', file)
    assert {(text[1], file[text.start() // size * size]) for text in found} == {
        (word, 0) for word in (b"said", b"replied", b"unsent", b"waiting")
    }


async def test_sqlite_does_not_rewrite_its_file_to_forget(home):
    async with open_store(Settings()) as store:
        await converse(store, message(1, "a"))
        with closing(sqlite3.connect(home / "backchat.db")) as db:
            before = db.execute("PRAGMA schema_version").fetchall()  # which a VACUUM changes
            await store.forget("discord:7")
            assert db.execute("PRAGMA schema_version").fetchall() == before


async def test_sqlite_admits_that_a_reader_keeps_its_log_from_being_emptied(home):
    async with open_store(Settings()) as store:
        await converse(store, message(1, "a").model_copy(update={"text": "my secret"}))
        with closing(sqlite3.connect(home / "backchat.db")) as backup:
            backup.executescript("BEGIN; SELECT * FROM history")
            await store.reset(chat(1))
            assert store.leftover_seconds > 0
        await store.sweep()
        assert (store.leftover_seconds, b"my secret" in on_disk(home)) == (0, False)


async def test_sqlite_folds_its_log_in_the_background_and_a_reset_still_empties_it(home):
    async with open_store(Settings()) as store:
        for n in range(30):  # too few for SQLite to do it by itself
            await converse(store, message(1, f"my secret {n}"))
        await until(lambda: b"my secret" in (home / "backchat.db").read_bytes())
        await store.reset(chat(1))
        assert (home / "backchat.db-wal").stat().st_size == 0
