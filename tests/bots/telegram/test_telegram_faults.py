"""Telegram's errors and the network's, through the real library."""

import asyncio
import itertools
import logging
import traceback
from contextlib import suppress

import pytest
from aiohttp import web
from telegram.error import NetworkError

from bots.clock import PlatformClock
from bots.locales import say
from bots.platform import SendElsewhere, SendLater, Undeliverable
from bots.telegram.adapter import Telegram
from bots.telegram.client import open_bot
from engine.errors import BackchatError
from engine.lifecycle import end_tasks
from engine.queue.messages import ChatKey, Reply
from tests.standins.telegram import TOKEN, TelegramStandIn
from tests.standins.telegram_bot import listening, running, settings_for
from tests.standins.telegram_objects import BOT, group_chat, person, written
from tests.standins.telegram_server import DROP, HANG, Refusal, too_many_requests
from tests.support.running import eventually, until

PRIVATE = "words-for-no-log"
CONFLICT = Refusal(409, "Conflict: terminated by other getUpdates request")


@pytest.fixture
async def standin(caplog):
    """Every test here also shows that debug logging reveals neither the token nor any text."""
    caplog.set_level(logging.DEBUG)
    async with TelegramStandIn() as opened:
        yield opened
    logged = "\n".join(map(logging.Formatter().format, caplog.get_records("call")))
    assert TOKEN.partition(":")[2] not in logged
    assert PRIVATE not in logged


def lines(caplog, level):
    ours = (r for r in caplog.records if r.name.startswith("bots.telegram"))
    return [record.getMessage() for record in ours if record.levelno == level]


def proxy_page():
    return web.Response(status=502, text=f"<h1>No answer to /bot{TOKEN}/ {PRIVATE}</h1>")


def chat_key(chat_id):
    return ChatKey("telegram", str(BOT["id"]), str(chat_id))


def reply_to(user):
    return Reply(chat=chat_key(user), id="1", author=f"telegram:{user}", text=PRIVATE, at=0)


def assert_explains_token(error, token):
    assert "BACKCHAT_TELEGRAM_TOKEN" in str(error)
    assert "@BotFather" in str(error)
    assert "\n" not in str(error)
    assert token not in "".join(traceback.format_exception(error))


async def assert_answered(standin, text=PRIVATE):
    before = len(standin.sent[1])
    await standin.say(1, text)
    assert [s.text for s in await standin.replies(1, before + 1)][before:] == [f"echo: {text}"]


@pytest.mark.parametrize("token", ["123:wrong-secret", "malformed-secret"])
async def test_a_bad_token_is_one_line_without_the_token(standin, caplog, token):
    with pytest.raises(BackchatError) as caught:
        async with Telegram(settings_for(standin, telegram_token=token)).connect():
            pass
    assert_explains_token(caught.value, token)
    assert token not in caplog.text


async def test_a_missing_token_is_one_line(standin):
    with pytest.raises(BackchatError) as caught:
        Telegram(settings_for(standin, telegram_token=None))
    assert_explains_token(caught.value, TOKEN)


async def test_a_revoked_token_ends_polling_with_one_line(standin):
    async with listening(standin, asyncio.Queue().put) as (_, polling):
        await standin.ready()
        standin.server.token = "1:its-successor"
        await standin.say(1, "ends the held poll")
        with pytest.raises(BackchatError) as caught:
            await asyncio.wait_for(polling, 30)
    assert_explains_token(caught.value, TOKEN)


async def test_an_unusable_proxy_is_one_line(standin, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://name:password@127.0.0.1:1")
    with pytest.raises(BackchatError, match="ALL_PROXY") as caught:
        async with Telegram(settings_for(standin)).connect():
            pass
    assert "password@" not in "".join(traceback.format_exception(caught.value))


async def test_trouble_at_the_start_is_outlasted_with_one_warning(standin, store, caplog):
    standin.server.fail("getMe", proxy_page(), DROP, web.json_response({"another": "service"}))
    async with running(standin, store):
        await assert_answered(standin)
    [warning] = lines(caplog, logging.WARNING)
    assert "502" in warning
    assert sum("https://t.me/Our_Bot" in line for line in lines(caplog, logging.INFO)) == 1


async def test_the_bot_works_without_its_menu(standin, store, caplog):
    standin.server.fail("setMyCommands", too_many_requests(900))
    async with running(standin, store):
        await assert_answered(standin)
    [warning] = lines(caplog, logging.WARNING)
    assert "menu" in warning


async def test_polling_outlasts_faults_and_waits_as_long_as_asked(standin, store, caplog):
    broken_off = web.Response(text=f'{{"ok": true, "result": [{{"text": "{PRIVATE}')
    echoing = Refusal(500, f"Internal Server Error at /bot{TOKEN}")
    standin.server.fail("getUpdates", echoing, too_many_requests(1), broken_off)
    started = asyncio.get_running_loop().time()
    async with running(standin, store):
        await assert_answered(standin)
    assert asyncio.get_running_loop().time() - started >= 1.4  # 0.5 s of it is backing off
    assert len(lines(caplog, logging.WARNING)) == 1
    assert all("message" in c["allowed_updates"] for c in standin.server.calls["getUpdates"])


@pytest.mark.parametrize("fault", [DROP, HANG])
async def test_a_poll_that_is_cut_or_never_answered_is_unhealthy_and_is_made_again(standin, fault):
    heard = asyncio.Queue()
    standin.server.fail("getUpdates", fault, HANG)
    await standin.say(1, PRIVATE)
    async with listening(standin, heard.put, poll_seconds=0, timeout=0.5) as (platform, _):
        await until(lambda: not platform.health.ok)
        [incoming] = await asyncio.wait_for(heard.get(), 30)
        assert platform.health.ok
    assert incoming.text == PRIVATE
    assert "Telegram" in platform.health.last_failure.reason


async def test_a_second_poller_is_reported_once(standin, store, caplog):
    async with running(standin, store):
        for _ in range(2):
            standin.server.fail("getUpdates", CONFLICT)
            await assert_answered(standin)
        await assert_answered(standin)
    [warning] = lines(caplog, logging.WARNING)
    assert "Another program" in warning


async def test_an_update_is_confirmed_only_once_it_is_stored(standin, store):
    storing = asyncio.Event()

    async def never_stored(batch):
        storing.set()
        await asyncio.Future()

    await standin.say(1, PRIVATE)
    async with listening(standin, never_stored):
        await asyncio.wait_for(storing.wait(), 30)
        await asyncio.sleep(0.2)  # time for a confirming poll, which must not come
    assert len(standin.server.calls["getUpdates"]) == len(standin.updates.unconfirmed) == 1
    async with running(standin, store):
        assert (await standin.replies(1, 1))[0].text == f"echo: {PRIVATE}"
        await until(lambda: not standin.updates.unconfirmed)


async def test_an_update_that_comes_again_is_answered_once(standin, store):
    await standin.say(1, "once")
    stored_but_unconfirmed = list(standin.updates.unconfirmed)
    async with running(standin, store):
        await standin.replies(1, 1)
    standin.updates.unconfirmed = stored_but_unconfirmed
    async with running(standin, store):
        await assert_answered(standin)


async def test_an_empty_poll_keeps_the_offset_and_is_not_repeated_at_once(standin):
    polls = standin.server.calls["getUpdates"]
    await standin.say(1, "before")
    async with listening(standin, asyncio.Queue().put, poll_seconds=0):
        started = asyncio.get_running_loop().time()
        await until(lambda: len(polls) >= 6)
        assert asyncio.get_running_loop().time() - started >= 0.35
    assert all("offset" in call for call in polls[1:])


async def test_update_ids_may_start_anew_after_a_silence(standin, monkeypatch):
    monkeypatch.setattr("bots.telegram.receiving.OFFSET_SECONDS", 0)
    heard, polls = asyncio.Queue(), standin.server.calls["getUpdates"]
    await standin.say(1, "before")
    async with listening(standin, heard.put, poll_seconds=0):
        await until(lambda: len(polls) >= 3)
        standin.updates.ids = itertools.count(1)
        await standin.say(1, "after")
        await until(lambda: heard.qsize() == 2)


@pytest.mark.parametrize("odd", [{"sticker": {"emoji": PRIVATE}}, {"text": PRIVATE, "chat": None}])
async def test_an_unreadable_update_holds_up_no_other(standin, store, caplog, odd):
    standin.updates.push("message", {**standin.messages[await standin.say(2, "hi")], **odd})
    async with running(standin, store):
        await assert_answered(standin)
    [warning] = lines(caplog, logging.WARNING)
    assert "Skipped" in warning
    standin.server.problems.clear()  # the update lacks required fields on purpose


async def test_half_a_surrogate_pair_is_no_obstacle(standin, store):
    standin.post(1, {**written("@our_bot"), "text": "@our_bot a\ud83d"})
    async with running(standin, store):
        assert (await standin.replies(1, 1))[0].text == "echo: a?"


def result(value):
    return web.json_response({"ok": True, "result": value})


async def test_a_send_that_was_taken_is_not_repeated_for_its_odd_receipt(standin, store):
    standin.server.fail("sendMessage", result({"message_id": 1}))
    async with running(standin, store):
        await standin.say(1, "first")
        await assert_answered(standin)
    assert len(standin.server.calls["sendMessage"]) == 2


async def test_a_relay_that_gives_200_to_refusals_is_outlasted(standin, store, caplog):
    bodies = [{"ok": False}, {"ok": True}, Refusal(500, "Internal Server Error").body]
    for method in ("getMe", "getUpdates"):
        standin.server.fail(method, *map(web.json_response, bodies))
    standin.server.fail("getUpdates", result(True), result([{"no": "id"}]))
    standin.server.fail("setMyCommands", web.json_response({"ok": False, "error_code": "?"}))
    async with running(standin, store):
        await assert_answered(standin)
    assert len(lines(caplog, logging.WARNING)) == 3  # the login, the menu and the poll


async def test_a_groups_admin_is_known_by_status_alone(standin, store):
    older = {"status": "administrator", "user": person(1)}
    standin.server.fail("getChatMember", result(older), result(True))
    async with running(standin, store):
        assert "trigger: mention" in await standin.run(1, "settings", group=50)
        assert await standin.run(1, "settings", group=50) == say("en", "managers_only")


async def test_failed_sends_are_told_apart(standin):
    migrated = Refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=-1009)
    outcomes = [
        (too_many_requests(7), SendLater, 7),
        (proxy_page(), SendLater, None),
        (DROP, SendLater, None),
        (HANG, SendLater, None),
        (Refusal(401, "Unauthorized"), SendLater, None),
        (Refusal(400, "Bad Request: TOPIC_CLOSED"), Undeliverable, None),
        (Refusal(403, "Forbidden: bot was kicked from the supergroup chat"), Undeliverable, None),
        (migrated, SendElsewhere, None),
        (web.json_response(too_many_requests(7).body), SendLater, 7),
        (web.json_response(Refusal(403, "Forbidden").body), Undeliverable, None),
        (web.json_response({"ok": False}), SendLater, None),
    ]
    for fault, kind, seconds in outcomes:
        platform = Telegram(settings_for(standin), timeout=0.3 if fault is HANG else 30)
        async with platform.connect():
            standin.server.fail("sendMessage", fault)
            with pytest.raises(kind) as caught:
                await platform.send(reply_to(1), PRIVATE, 0)
        assert getattr(caught.value, "seconds", None) == seconds
        shown = "".join(traceback.format_exception(caught.value))
        assert TOKEN not in shown
        assert PRIVATE not in shown


async def test_a_passing_fault_is_retried_and_a_block_is_not(standin, store):
    async def undeliverable():
        return (await store.counts()).get("undeliverable")

    standin.server.fail("sendMessage", proxy_page())
    standin.blocked_by.add(2)
    async with running(standin, store):
        await assert_answered(standin)
        await standin.say(2, PRIVATE)
        await eventually(undeliverable)
    assert [call["chat_id"] for call in standin.server.calls["sendMessage"]] == [1, 1, 2]


async def test_32_sends_and_a_poll_are_in_flight_together(standin):
    platform = Telegram(settings_for(standin), timeout=60)
    standin.server.fail("sendMessage", *[HANG] * 32)
    async with platform.connect(), asyncio.TaskGroup() as group:
        tasks = [group.create_task(platform.send(reply_to(n), "hi", 0)) for n in range(1, 33)]
        tasks.append(group.create_task(platform.listen(asyncio.Queue().put, None)))
        await standin.ready()
        await until(lambda: len(standin.server.calls["sendMessage"]) == 32)
        assert not any(task.done() for task in tasks)
        for task in tasks:
            task.cancel()


async def test_pacing_keeps_under_the_limits(store):
    async with TelegramStandIn(flood_control=True) as standin:
        async with running(standin, store, pacing=True):
            await assert_answered(standin)
            await assert_answered(standin)
        platform = Telegram(settings_for(standin))
    assert len(standin.server.calls["sendMessage"]) == 2
    assert 60 / platform.gap(chat_key(group_chat(50)["id"])) == 20


async def test_a_call_that_is_cancelled_at_any_step_leaves_its_connection_usable(standin):
    async with open_bot(settings_for(standin), 5, PlatformClock()) as bot:
        for steps in range(60):
            standin.server.fail("getMe", DROP)  # so that the next call has to connect
            with suppress(NetworkError):
                await bot.get_me()
            call = asyncio.create_task(bot.get_me())
            for _ in range(steps):
                await asyncio.sleep(0)
            await end_tasks([call])
            assert await bot.get_me()
