"""The contract that both stores keep."""

import asyncio
import logging
import random
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest
import redis

from engine.errors import BackchatError
from engine.queue.messages import ChatKey, Message
from engine.queue.store import open_store
from engine.queue.store.base import WORK
from engine.settings import Settings
from tests.engine.queue.store.steps import (
    ACCOUNT,
    answer,
    chat,
    converse,
    history,
    make_overdue,
    message,
    send_all,
)
from tests.support.running import until


async def test_a_chat_holds_one_ticket_until_it_is_committed(store):
    await store.accept([message(1, "a"), message(2, "b"), message(1, "c")])
    first, second = await store.claim(10)
    assert [[m.text for m in job.messages] for job in (first, second)] == [["a", "c"], ["b"]]

    await store.accept([message(1, "d")])
    assert await store.claim(10) == []

    assert await store.commit([answer(first, 2)]) == [True]
    (again,) = await store.claim(10)
    assert [m.text for m in again.messages] == ["d"]
    assert [exchange.said for exchange in again.history] == ["a c"]


async def test_only_the_first_commit_of_a_ticket_counts(store):
    await store.accept([message(1, "a"), message(1, "b")])
    (paused,) = await store.claim(1)
    make_overdue(store)
    (successor,) = await store.claim(1)
    assert (paused.attempt, successor.attempt) == (1, 2)

    assert await store.commit([answer(successor)]) == [True]
    (following,) = await store.claim(1)
    assert await store.commit([answer(paused), answer(following)]) == [False, True]
    assert [reply.text for reply in await send_all(store)] == ["re a", "re b"]


async def test_a_repeated_message_is_stored_once(store):
    assert await store.accept([message(1, "a"), message(1, "a")]) == ["accepted", "duplicate"]
    assert await store.accept([message(2, "a"), message(1, "a")]) == ["accepted", "duplicate"]
    assert (await store.seen(chat(1), "a"), await store.seen(chat(1), "b")) == (True, False)


async def test_a_flooding_chat_is_refused_while_others_get_through(store):
    verdicts = await store.accept([*(message(1, str(n)) for n in range(6)), message(2, "quiet")])
    assert verdicts == ["accepted"] * 4 + ["busy"] * 2 + ["accepted"]
    assert await store.counts() == {"received": 7, "busy": 2}


async def test_exempt_messages_pass_the_chats_limit_but_not_the_bots(store):
    said = [message(1, str(n)) for n in range(32)]
    assert await store.accept(said, exempt=range(32)) == ["accepted"] * 30 + ["busy"] * 2


async def test_messages_that_have_no_room_can_be_offered_again(store):
    said = [message(1, str(n)) for n in range(6)]
    assert await store.accept(said, stop_when_full=True) == ["accepted"] * 4
    assert await store.accept(said[4:], stop_when_full=True) == []
    await store.reset(chat(1))
    assert await store.accept(said[4:], stop_when_full=True) == ["accepted"] * 2
    assert await store.counts() == {"received": 6, "erased": 4}


async def test_unsent_replies_count_against_the_bots_limit(store):
    await store.accept([message(n, "a") for n in range(30)])
    await store.commit([answer(job) for job in await store.claim(30)])
    assert await store.accept([message(99, "a")]) == ["busy"]
    await send_all(store)
    assert await store.accept([message(99, "b")]) == ["accepted"]


async def test_posts_are_bounded_and_not_repeated(store):
    for n in [0, *range(50)]:
        await store.post(message(1, str(n)).reply(str(n), time.time()))
    assert [r.text for r in await send_all(store)] == list(map(str, range(store.limits.chat_posts)))


async def test_the_outbox_offers_each_chats_oldest_reply_until_it_is_settled(store):
    for where, text in [(1, "a"), (1, "b"), (2, "c")]:
        await store.post(message(where, text).reply(text, time.time()))
    a, c = await store.outbox(ACCOUNT, [], 10)
    assert (a.text, c.text) == ("a", "c")
    assert await store.outbox(ACCOUNT, [chat(1)], 1) == [c]
    assert await store.outbox("telegram:1", [], 10) == []

    await store.settle([(a, "answered"), (a, "answered")])
    assert {reply.text for reply in await store.outbox(ACCOUNT, [], 10)} == {"b", "c"}


async def test_history_keeps_the_latest_exchanges(store):
    for text in "abcde":
        await converse(store, message(1, text))
    assert await history(store, 1) == ["c", "d", "e"]


async def test_the_sweep_deletes_old_exchanges_of_a_chat_that_is_still_active(store):
    await converse(store, message(1, "old"), at=time.time() - 8 * 86400)
    await converse(store, message(1, "new"))
    await store.sweep()
    assert await history(store, 1) == ["new"]


async def test_a_reset_voids_work_in_flight(store):
    await converse(store, message(1, "a"))
    await store.accept([message(1, "unsent"), message(1, "in flight")])
    await store.commit([answer(job) for job in await store.claim(1)])
    (job,) = await store.claim(1)

    await store.reset(chat(1))

    assert await store.commit([answer(job)]) == [False]
    assert await send_all(store) == []
    assert await store.counts() == {"received": 3, "answered": 1, "erased": 2}
    assert await history(store, 1) == []


async def test_forgetting_a_person_leaves_the_others_words(store):
    for where, text, author in [(1, "mine", "me"), (1, "theirs", "them"), (2, "mine too", "me")]:
        await converse(store, message(where, text, author))
    await store.accept([message(1, "waiting", "them"), message(1, "secret", "me")])
    (stale,) = await store.claim(1)

    await store.forget("me")

    assert await store.commit([answer(stale)]) == [False]
    (job,) = await store.claim(1)
    assert [m.text for m in job.messages] == ["waiting"]
    assert [exchange.said for exchange in job.history] == ["theirs"]
    assert await history(store, 2) == []


async def test_text_and_long_ids_come_back_unchanged(store):
    said = Message(
        chat=ChatKey("discord", "1", "1234567890123456789", "9876543210987654321"),
        id="1234567890123456788",
        author="discord:1234567890123456787",
        text="你好😀 \"\\ \x00 \u2028 \n '; DROP TABLE waiting; --",
        at=time.time(),
    )
    await store.accept([said])
    (job,) = await store.claim(1)
    commit = answer(job)
    await store.commit([commit])
    assert job.messages == [said]
    assert await send_all(store) == [commit.reply]


async def test_shared_state_is_compared_and_set_and_runs_out(store):
    assert await store.swap("t", "k", None, "one two")
    assert not await store.swap("t", "k", None, "other")
    assert await store.swap("t", "k", None, "one two")
    await store.put("t", "brief", "x", 0.05)
    await asyncio.sleep(0.1)
    assert await store.read("t") == await store.read("t", ["k", "brief"]) == {"k": "one two"}
    assert await store.read("t", []) == {}
    assert await store.swap("t", "k", "one two", None)
    assert await store.read("t") == {}


async def test_a_refused_message_is_counted_once_and_not_kept(store):
    said = [message(1, "a"), message(1, "b")]
    assert await store.accept(said, refused=[1]) == ["accepted", "busy"]
    assert await store.accept(said, refused=[0]) == ["duplicate"] * 2
    assert (await store.counts(), await store.depth(ACCOUNT)) == (
        {"received": 2, "busy": 1},
        (1, 0),
    )


async def test_a_reissued_ticket_brings_what_has_come_since(store):
    await store.accept([message(1, "a")])
    (early,) = await store.claim(1)
    await store.accept([message(1, "b")])
    await store.reissue([early])
    (later,) = await store.claim(1)
    await store.reissue([early])
    assert await store.commit([answer(early), answer(later, 2)]) == [False, True]


async def test_an_exchange_can_replace_an_earlier_one(store):
    for text in "ab":
        await converse(store, message(1, text))
    await store.accept([message(1, "c")])
    (job,) = await store.claim(1)
    await store.commit([replace(answer(job), replaces=job.history[0])])
    assert await history(store, 1) == ["b", "c"]


async def test_clearing_takes_a_room_or_a_place_and_nothing_named_alike(store):
    places = ["1", "1:7", "1:7:5", "10", "2:7", "2:7:5", "2:70", "2"]
    for where in places:
        await converse(store, message(where, f"said in {where}"))
    await store.accept([message("1:7", "waiting")])
    await store.clear(chat(1).room)
    await store.clear(chat("2:7").place)
    assert [where for where in places if await history(store, where)] == ["10", "2:70", "2"]


async def test_a_room_moves_with_all_that_it_holds(store):
    await converse(store, message("1::5", "kept"))
    await store.accept([message("1::5", "unsent"), message("1::5", "waiting")])
    await store.commit([answer(job) for job in await store.claim(1)])
    await store.accept([message("2::5", "early")])
    stale = await store.claim(2)

    for _ in range(2):
        await store.move(chat(1).room, chat(2).room)

    assert await store.commit([answer(job) for job in stale]) == [False, False]
    assert await store.depth(ACCOUNT) == (2, 1)
    (job,) = await store.claim(9)
    assert [(m.chat, m.text) for m in job.messages] == [
        (chat("2::5"), t) for t in ("waiting", "early")
    ]
    assert [exchange.said for exchange in job.history] == ["kept", "unsent"]
    assert [(r.chat, r.text) for r in await send_all(store)] == [(chat("2::5"), "re unsent")]
    await store.forget("discord:7")
    assert await history(store, "2::5") == []


async def test_each_waiting_chat_shows_its_oldest_message_to_its_own_account(store):
    foreign = message(1, "x").model_copy(update={"chat": ChatKey("telegram", "1", "1")})
    await store.accept([message(1, "a"), foreign, message(1, "b"), message(2, "c")])
    first, *_ = await store.claim(9)
    assert [m.text for m in await store.oldest_waiting(ACCOUNT, 9)] == ["a", "c"]
    assert [m.text for m in first.messages] == ["a", "b"]  # Telegram's chat 1 is another


async def test_a_new_ticket_wakes_a_waiting_worker(store):
    waiting = asyncio.create_task(store.wait(WORK, 60))
    await asyncio.sleep(0.05)
    assert not waiting.done()
    await store.accept([message(1, "a")])
    await asyncio.wait_for(waiting, 1.5)


@pytest.mark.parametrize("seed", range(3))
async def test_any_interleaving_ends_each_message_once_and_in_order(store, seed):
    rng, held, sent = random.Random(seed), [], []
    make_overdue(store)
    for n in range(300):
        action = rng.choices(
            ["say", "claim", "commit", "send", "reset", "forget"], [9, 5, 9, 3, 1, 1]
        )
        if action == ["say"]:
            await store.accept([message(rng.randrange(4), str(n), rng.choice("xy"))])
        elif action == ["claim"]:
            held += await store.claim(2)
        elif action == ["commit"] and held:
            job = held.pop(rng.randrange(len(held)))
            await store.commit([answer(job, rng.randint(1, len(job.messages)))])
        elif action == ["send"]:
            sent += await send_all(store)
        elif action == ["reset"]:
            await store.reset(chat(rng.randrange(4)))
        elif action == ["forget"]:
            await store.forget("x")
    while jobs := await store.claim(10):
        await store.commit([answer(job) for job in jobs])
    sent += await send_all(store)

    counts = await store.counts()
    assert counts.pop("received") == sum(counts.values())
    assert counts["answered"] == sum(reply.covers for reply in sent) > 20
    for where in range(4):
        numbers = [int(n) for r in sent if r.chat == chat(where) for n in r.text.split()[1:]]
        assert numbers == sorted(set(numbers))
    assert await store.accept([message(f"n{n}", "a") for n in range(31)]) == ["accepted"] * 30 + [
        "busy"
    ]


async def test_a_newer_format_is_refused(settings):
    async with open_store(settings):
        pass
    if settings.redis_url:
        with redis.Redis.from_url(settings.redis_url.get_secret_value()) as client:
            client.set("backchat:format", 99)
    else:
        with closing(sqlite3.connect(settings.home / "backchat.db")) as db:
            db.execute("PRAGMA user_version = 99")
    with pytest.raises(BackchatError, match="newer backchat"):
        async with open_store(settings):
            pass


async def test_calls_wait_out_a_redis_restart_and_nothing_is_lost(redis_server):
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        await store.accept([message(1, "before")])
        redis_server.kill()
        during = asyncio.create_task(store.accept([message(1, "during")]))
        await asyncio.sleep(0.2)
        redis_server.start()
        assert await during == ["accepted"]
        (job,) = await store.claim(1)
        assert [m.text for m in job.messages] == ["before", "during"]


async def test_a_queue_that_redis_has_evicted_harms_no_other_chat(redis_server):
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        await store.accept([message(1, "lost"), message(2, "kept")])
        await store.post(message(1, "lost too").reply("", time.time()))
        with redis.Redis.from_url(redis_server.url) as client:
            client.delete(f"backchat:waiting:{chat(1)}", f"backchat:outbox:{chat(1)}")
        assert [m.text for m in await store.oldest_waiting(ACCOUNT, 9)] == ["kept"]
        await store.commit([answer(job) for job in await store.claim(9)])
        await converse(store, message(1, "again"))
        assert (await store.counts())["answered"] == 2


def lose(redis_server, pattern):
    with redis.Redis.from_url(redis_server.url) as client:
        assert client.delete(*client.keys(f"backchat:{pattern}"))


async def test_queues_that_redis_has_lost_do_not_keep_the_bot_busy(redis_server):
    async with open_store(Settings(redis_url=redis_server.url, bot_queue=4)) as store:
        await store.accept([message(n, "lost") for n in range(4)])
        await store.commit([answer(job) for job in await store.claim(2)])
        lose(redis_server, "waiting:*")
        lose(redis_server, "outbox:*")
        assert await store.accept([message(9, "a")]) == ["accepted"]
        assert await store.depth(ACCOUNT) == (1, 0)


@pytest.mark.parametrize(
    ("lost", "depth", "answers"),
    [
        ("waiting:*", (0, 1), ["re a"]),
        ("outbox:*", (1, 0), ["re b"]),
        *(
            (key, (1, 1), ["re a", "re b"])
            for key in ("tickets", "ticket-of", "unsent:*", "held:*")
        ),
    ],
)
async def test_the_sweep_mends_what_a_lost_key_has_left_wrong(redis_server, lost, depth, answers):
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        await store.accept([message(1, "a"), message(2, "b")])
        await store.commit([answer(job) for job in await store.claim(1)])
        lose(redis_server, lost)
        await store.sweep()
        assert await store.depth(ACCOUNT) == depth
        await store.commit([answer(job) for job in await store.claim(9)])
        assert [reply.text for reply in await send_all(store)] == answers
        assert (await store.depth(ACCOUNT), await store.claim(9)) == ((0, 0), [])


async def test_an_outage_is_logged_once_and_so_is_its_end(redis_server, caplog):
    caplog.set_level(logging.INFO, "engine.queue.store")
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        for _ in range(2):
            redis_server.kill()
            cancelled, *calls = (asyncio.create_task(store.counts()) for _ in range(7))
            await until(lambda: len(caplog.records) % 2)
            await asyncio.sleep(0.1)
            cancelled.cancel()
            redis_server.start()
            await asyncio.gather(*calls)
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"] * 2


async def test_a_redis_that_is_out_of_memory_is_waited_for(redis_server, caplog):
    async with open_store(Settings(redis_url=redis_server.url)) as store:
        with redis.Redis.from_url(redis_server.url) as client:
            client.config_set("maxmemory", 1)
            accepting = asyncio.create_task(store.accept([message(1, "Hi")]))
            await until(lambda: caplog.records or accepting.done())
            assert not accepting.done()
            client.config_set("maxmemory", 0)
        assert await accepting == ["accepted"]


async def test_the_sweep_deletes_what_no_worker_or_bot_has_come_for(store):
    long_ago = time.time() - 8 * 86400
    await store.accept([message(1, "unsent")])
    await store.commit([answer(job, at=long_ago) for job in await store.claim(1)])
    await store.accept([message(2, "old").model_copy(update={"at": long_ago}), message(2, "new")])
    (stale,) = await store.claim(1)

    await store.sweep()

    assert await store.counts() == {"received": 3, "expired": 1, "undeliverable": 1}
    assert await store.depth(ACCOUNT) == (1, 0)
    assert await store.commit([answer(stale)]) == [False]
    assert [m.text for job in await store.claim(9) for m in job.messages] == ["new"]


async def test_many_flooding_chats_leave_room_for_a_quiet_one(store):
    await store.accept([message(where, text) for text in "abcd" for where in range(10)])
    assert await store.depth(ACCOUNT) == (27, 0)
    assert await store.accept([message(0, "e"), message(99, "quiet")]) == ["busy", "accepted"]


async def test_jobs_that_may_have_killed_workers_are_claimed_one_at_a_time(store):
    await store.accept([message(n, "a") for n in range(3)])
    make_overdue(store)
    assert [[job.attempt for job in await store.claim(9)] for _ in "ab"] == [[1] * 3, [2] * 3]
    await store.accept([message(3, "a")])
    culprit, fresh = await store.claim(9)
    assert (culprit.attempt, fresh.attempt) == (3, 1)
    await store.commit([answer(culprit), answer(fresh)])
    assert [job.attempt for job in await store.claim(9)] == [3]


async def test_the_largest_batch_goes_through_whole(store):
    store.limits = replace(store.limits, bot_queue=9999)
    await store.accept([message(n, "a", f"discord:{n}") for n in range(1024)])
    assert await store.commit([answer(job) for job in await store.claim(1024)]) == [True] * 1024
    await store.sweep()
    assert await store.depth(ACCOUNT) == (0, 1024)
    assert len(await send_all(store)) == 1024
    await store.put("t", "8999", "last")
    assert await store.read("t", list(map(str, range(9000)))) == {"8999": "last"}
