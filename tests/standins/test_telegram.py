"""The stand-in is as strict as Telegram; otherwise the tests that use it would prove little."""

import asyncio
import sys

import pytest
from telegram.error import BadRequest, Conflict, RetryAfter

from bots.clock import PlatformClock
from bots.telegram.client import open_bot
from bots.telegram.settings import TelegramSettings
from tests.standins.telegram import TOKEN, TelegramStandIn
from tests.standins.telegram_bot import running
from tests.standins.telegram_flood import FloodControl
from tests.standins.telegram_objects import group_chat, written
from tests.standins.telegram_server import Refusal
from tests.standins.telegram_spec import SPEC, call_problems

needs_spec = pytest.mark.skipif(not SPEC.exists(), reason="needs ../shared/specs")


def bot_at(standin):
    settings = TelegramSettings(telegram_token=TOKEN, telegram_api_url=standin.server.url)
    return open_bot(settings, 30, PlatformClock())


@pytest.fixture
async def standin():
    async with TelegramStandIn(flood_control=True) as opened:
        yield opened


@pytest.fixture
async def client(standin):
    async with bot_at(standin) as bot:
        yield bot


async def test_updates_are_offered_until_a_higher_offset_confirms_them(standin, client):
    for number in range(101):
        await standin.say(1, str(number))
    first = await client.get_updates()
    assert len(first) == 100
    assert await client.get_updates(limit=1) == first[:1]
    [last] = await client.get_updates(first[-1].update_id + 1)
    assert await client.get_updates() == (last,)


async def test_a_poll_is_held_until_a_message_or_another_poll_comes(standin, client):
    first = asyncio.create_task(client.get_updates(timeout=30))
    await standin.ready()
    second = asyncio.create_task(client.get_updates(timeout=30))
    with pytest.raises(Conflict):
        await first
    await standin.say(1, "hi")
    assert [update.message.text for update in await second] == ["hi"]


async def test_allowed_updates_last_until_they_are_changed(standin, client):
    await client.get_updates(allowed_updates=["edited_message"])
    await client.get_updates()
    standin.edit(await standin.say(1, "hi"), "ho")
    assert [update.edited_message.text for update in await client.get_updates()] == ["ho"]


async def test_sends_meet_telegrams_errors(standin, client):
    await standin.say(1, "hi")
    elsewhere = await standin.say(2, "hi")
    for call, error in (
        ({"text": " \n"}, "empty"),
        ({"text": "x" * 4097}, "too long"),
        ({"chat_id": 3}, "Chat not found"),
        ({"message_thread_id": 7}, "thread not found"),
        ({"reply_to_message_id": elsewhere}, "replied not found"),
    ):
        with pytest.raises(BadRequest, match=error):
            await client.send_message(**{"chat_id": 1, "text": "hi", **call})
    await client.send_message(1, "😀" * 4096)


async def test_a_flood_of_sends_is_refused(standin, client):
    await standin.say(1, "hi")
    sends = (client.send_message(1, "hi") for _ in range(5))
    results = await asyncio.gather(*sends, return_exceptions=True)
    assert any(isinstance(result, RetryAfter) for result in results)


@pytest.mark.parametrize(
    ("chats", "gap"), [(range(1, 32), 0), ([1, 1], 0.9), ([group_chat(50)["id"]] * 21, 2)]
)
def test_each_flood_limit_refuses_the_first_send_beyond_it(chats, gap):
    flood = FloodControl()
    for number, chat in enumerate(chats[:-1]):
        flood.admit(chat, number * gap)
    with pytest.raises(Refusal, match="Too Many Requests"):
        flood.admit(chats[-1], (len(chats) - 1) * gap)


async def test_its_variables_are_enough_for_another_process(standin, monkeypatch):
    program = """
import asyncio
from bots.telegram.adapter import Telegram
from backchat.settings import load_settings
async def main():
    async with Telegram(load_settings()).connect(): pass
asyncio.run(main())
"""
    for name, value in standin.env.items():
        monkeypatch.setenv(name, value)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program)
    assert await process.wait() == 0
    assert standin.menus


@pytest.mark.specs
@needs_spec
async def test_an_exchange_follows_the_description(standin, store):
    async with running(standin, store):
        await standin.say(1, "hi", group=50, topic=7, mention=True)
        await standin.replies(50, 1)
    assert set(standin.server.calls) >= {"getMe", "setMyCommands", "getUpdates", "sendMessage"}
    assert standin.server.problems == []


@pytest.mark.specs
@needs_spec
async def test_a_departure_in_either_direction_fails_the_test():
    async def depart():
        async with TelegramStandIn() as standin, bot_at(standin) as client:
            standin.post(1, {**written("hi"), "mood": "good"})
            await client.get_updates(api_kwargs={"patience": 1})

    with pytest.raises(AssertionError, match=r"patience is unknown.*message\.mood is unknown"):
        await depart()


@pytest.mark.specs
@needs_spec
def test_the_check_sees_missing_and_mistyped_fields():
    call = {"chat_id": 1, "reply_parameters": {"message_id": True}}
    assert call_problems("sendMessage", call) == [
        "sendMessage.text is missing",
        "sendMessage.reply_parameters.message_id is no Integer",
    ]
