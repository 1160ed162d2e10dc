"""Logging in, and keeping the gateway: faults, refusals, and the end of listening."""

import asyncio
import logging
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from backchat.settings import AllSettings
from bots.discord import gateway as our_gateway
from bots.discord import inbox
from bots.discord.adapter import Discord
from engine.errors import BackchatError
from engine.queue.store import open_store
from tests.standins.discord import TOKEN
from tests.standins.discord_fixtures import (  # noqa: F401
    bot_fixture,
    discord_fixture,
    settings_fixture,
)
from tests.standins.discord_rest import Fault
from tests.support.running import serving, until


class Receiver:
    """Stores batches only while it is `open`."""

    def __init__(self):
        self.open, self.entered, self.batches = asyncio.Event(), asyncio.Event(), []

    async def __call__(self, batch):
        self.entered.set()
        await self.open.wait()
        self.batches.append([incoming.text for incoming in batch])

    @property
    def stored(self):
        return [text for batch in self.batches for text in batch]


@asynccontextmanager
async def listening(discord, platform, store, receiver):
    platform.store = store
    task = asyncio.create_task(platform.listen(receiver, None))
    try:
        await discord.ready()
        yield task
    finally:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def failure(settings):
    """The one line with which the bot gives up."""

    async def run():
        platform = Discord(settings)
        async with open_store(settings) as platform.store, platform.connect():
            await platform.listen(Receiver(), None)

    with pytest.raises(BackchatError) as raised:
        await asyncio.wait_for(run(), 30)
    assert "\n" not in str(raised.value)
    assert TOKEN not in str(raised.value)
    return str(raised.value)


def warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]


@pytest.mark.parametrize("token", [None, f"{TOKEN}-revoked"])
async def test_a_missing_or_wrong_token_names_the_setting(discord, settings, token):
    assert "BACKCHAT_DISCORD_TOKEN" in await failure(AllSettings(discord_token=token))
    assert len(discord.rest.calls["log_in"]) == bool(token)


async def test_an_address_that_is_not_the_api_names_the_setting(settings):
    async def page(request):
        return web.Response(text="Welcome")

    async with RawTestServer(page) as site:
        for url in (f"{settings.discord_api_url}/api/v10", str(site.make_url(""))):
            assert "BACKCHAT_DISCORD_API_URL" in await failure(AllSettings(discord_api_url=url))


@pytest.mark.parametrize(
    ("code", "advice"),
    [(4004, "BACKCHAT_DISCORD_TOKEN"), (4014, "Privileged Gateway Intents"), (4012, "4012")],
)
async def test_a_final_close_code_says_what_to_do_and_is_not_retried(
    discord, settings, caplog, code, advice
):
    discord.gateway.close_code = code
    assert advice in await failure(settings)
    assert (discord.gateway.identifies, warnings(caplog)) == (1, [])


async def test_a_token_that_is_reset_after_the_login_names_the_setting(discord, settings):
    discord.rest.faults["find_gateway"].append(Fault(401))
    assert "BACKCHAT_DISCORD_TOKEN" in await failure(settings)


@pytest.mark.parametrize("operation", ["log_in", "application", "find_gateway", "gateway"])
async def test_a_blip_at_start_costs_one_log_line(discord, bot, caplog, operation):
    if operation == "gateway":
        discord.gateway.refusals = 2
    else:
        discord.rest.faults[operation] += [Fault(503), Fault(503)]
    async with bot():
        await discord.say(1, "hi")
        assert await discord.texts(1, 1) == ["echo: hi"]
    (line,) = warnings(caplog)
    assert "Cannot reach Discord" in line


async def test_a_dropped_gateway_is_resumed_with_nothing_lost(discord, bot):
    discord.gateway.heartbeat_ms = 50
    async with bot():
        await until(lambda: discord.gateway.heartbeats >= 3)
        await discord.say(1, "before")
        discord.gateway.refusals = 1
        await discord.gateway.drop()
        await discord.say(1, "during")
        await discord.ready()
        await discord.say(1, "after")
        assert await discord.texts(1, 3) == ["echo: before", "echo: during", "echo: after"]
    assert (discord.gateway.identifies, discord.gateway.resumes) == (1, 1)


async def test_a_lost_session_is_replaced_at_the_same_server(discord, bot, monkeypatch):
    monkeypatch.setattr(our_gateway, "IDENTIFY_SECONDS", 0)
    async with bot():
        await discord.say(1, "old", group=50, topic=7, mention=True)
        await discord.replies(50, 1)
        await discord.gateway.drop(4009, resumable=False)
        await discord.ready()
        await discord.command(1, "chat", "new", group=50, topic=7)
        assert await discord.texts(50, 2) == ["echo: old", "echo: new"]
    assert (discord.gateway.identifies, len(discord.rest.calls["sync"])) == (2, 1)


@pytest.mark.parametrize("left", [1, 800])
async def test_a_crash_loop_has_to_wait_for_its_sessions(discord, settings, store, caplog, left):
    discord.gateway.sessions_left = left
    async with serving(Discord(settings), store, settings):
        await until(lambda: "Discord sessions are left" in caplog.text)
    assert discord.gateway.identifies == 0


@pytest.mark.parametrize("crash_seconds", [0.1, 5, 60])
def test_no_crash_loop_uses_up_the_days_sessions(crash_seconds):
    remaining, seconds_left = 1000, 86_400
    while True:
        limit = {"remaining": remaining, "reset_after": int(seconds_left * 1000)}
        pause = our_gateway.SessionStartLimit(total=1000, max_concurrency=1, **limit).pause()
        if (seconds_left := seconds_left - pause - crash_seconds) <= 0:
            break
        remaining -= 1
    assert remaining > 0


async def test_it_shards_itself_and_again_when_discord_asks(discord, settings, store, monkeypatch):
    monkeypatch.setattr(our_gateway, "IDENTIFY_SECONDS", 0.3)
    gateway, platform = discord.gateway, Discord(settings)
    async with serving(platform, store, settings):
        await discord.ready()
        assert await discord.ask(1, "one shard", group=50) == "echo: one shard"
        gateway.shards, gateway.identify_seconds = 3, 0.02
        await gateway.drop(4011, resumable=False)
        await discord.ready()
        assert not any(s.has_server and s.has_direct_chats for s in gateway.sessions.values())
        # Only the cache knows a thread's parent, so this shows that no shard has emptied it.
        await discord.say(1, "three", group=50, topic=7, mention=True)
        assert (await discord.replies(50, 2))[1].topic == 7
        assert await discord.ask(1, "direct") == "echo: direct"
        assert platform.health.ok
        assert await discord.run(1, "id", group=50) == await discord.ask(1, "/id", group=50)
    assert gateway.identifies == 4


async def test_the_content_intent_is_asked_for_only_when_needed(discord, settings):
    for needy in (AllSettings(trigger="all"), AllSettings(discord_message_content=True)):
        assert "Message Content Intent" in await failure(needy)
    assert discord.gateway.identifies == 2


async def test_cancelling_stores_what_has_arrived_and_listening_can_start_again(
    discord, settings, store
):
    platform, receiver = Discord(settings), Receiver()
    async with platform.connect():
        async with listening(discord, platform, store, receiver) as task:
            await discord.say(1, "one")
            await receiver.entered.wait()
            await discord.say(1, "two")
            last = discord.interactions[await discord.command(1, "chat", "three")]
            await until(lambda: last.state == "thinking")
            task.cancel()
            await until(lambda: all(s.socket is None for s in discord.gateway.sessions.values()))
            receiver.open.set()
            await asyncio.wait([task])
        assert receiver.batches == [["one", "two", "three"]]
        await discord.say(1, "four")
        async with listening(discord, platform, store, receiver):
            await until(lambda: len(receiver.batches) == 2)
    assert receiver.batches[1] == ["four"]
    assert len(discord.rest.calls["sync"]) == 1


async def test_what_a_stop_finds_unstored_comes_to_the_next_process(
    discord, settings, store, monkeypatch
):
    monkeypatch.setattr(inbox, "FLUSH_SECONDS", 0.05)
    platform, receiver = Discord(settings), Receiver()
    async with platform.connect(), listening(discord, platform, store, receiver):
        await discord.say(1, "one", group=50, mention=True)
        await receiver.entered.wait()
    async with serving(Discord(settings), store, settings):
        assert await discord.texts(50, 1) == ["echo: one"]


async def test_a_full_inbox_pauses_the_reading_and_loses_nothing(
    discord, settings, store, monkeypatch
):
    monkeypatch.setattr(inbox, "CAPACITY", 5)
    platform, receiver, said = Discord(settings), Receiver(), [str(n) for n in range(40)]
    async with platform.connect(), listening(discord, platform, store, receiver):
        for text in said:
            await discord.say(1, text)
        await receiver.entered.wait()
        receiver.open.set()
        await until(lambda: len(receiver.stored) >= len(said))
    assert receiver.stored == said
    assert max(map(len, receiver.batches)) == 5
