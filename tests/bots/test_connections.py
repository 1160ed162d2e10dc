"""What stands between the bot and the world, on both platforms: Redis, proxies and limits."""

import asyncio
import base64
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import pytest

from backchat.settings import AllSettings
from bots.discord.adapter import Discord
from bots.telegram.adapter import Telegram
from engine.queue.store import open_store
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_payloads import Place
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_server import DROP
from tests.support.redis_server import free_port
from tests.support.running import ADMIN, eventually, histories, serving

KINDS = {TelegramStandIn: "telegram", DiscordStandIn: "discord"}


async def test_a_redis_restart_heals_itself(app, start, redis_server):
    async def all_answered():
        return await store.counts() == {"received": 2, "answered": 2}

    async with open_store(AllSettings(redis_url=redis_server.url)) as store, start(store=store):
        await app.ask(1, "before")
        redis_server.kill()
        await app.say(1, "during")
        await asyncio.to_thread(redis_server.start)
        assert await app.texts(1, 2) == ["echo: before", "echo: during"]
        await eventually(all_answered)


async def pipe(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


async def test_all_traffic_goes_through_the_platforms_proxy(app, start):
    real = urlsplit(app.env[f"BACKCHAT_{app.name.upper()}_API_URL"])
    requests, relays = [], []

    async def relay(reader, writer):
        """Whatever address is asked for, it leads to the stand-in."""
        relays.append(asyncio.current_task())
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection(real.hostname, real.port)
        far_writer.write(requests[-1])
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        changes = {
            f"{app.name}_proxy": f"http://me:pass@127.0.0.1:{proxy.sockets[0].getsockname()[1]}",
            f"{app.name}_api_url": f"http://127.0.0.1:{free_port()}",  # where nothing listens
        }
        async with start(**changes):
            assert await app.ask(1, "one") == "echo: one"
            assert await app.run(1, "chat", "two") == "echo: two"
        await asyncio.wait(relays)
    assert all(base64.b64encode(b"me:pass") in request for request in requests)
    assert any(b"/gateway?" in request for request in requests) == (app.name == "discord")


@pytest.mark.parametrize(
    "app", [partial(kind, flood_control=True) for kind in KINDS], ids=KINDS.values(), indirect=True
)
async def test_a_crowd_is_answered_within_the_platforms_limit(app, start):
    crowd = range(100, 170)
    async with start(pacing=True):
        for user in crowd:
            await app.say(user, "hi")
        for user in crowd:
            await app.replies(user, 1)
    sends = app.server.calls["sendMessage"] if app.name == "telegram" else app.rest.calls["send"]
    assert len(sends) <= len(crowd) + 3  # a stalled machine can bunch a few up on their way


async def test_status_tells_of_trouble_that_has_healed(app, start):
    if app.name == "telegram":
        app.server.fail("getUpdates", DROP)
    else:
        app.gateway.refusals = 1
    async with start():
        assert "Connection: good; the last trouble was" in await app.run(ADMIN, "status")


async def test_chats_with_the_same_number_on_two_platforms_do_not_mix(store):
    async with TelegramStandIn() as telegram, DiscordStandIn() as discord:
        env = {**telegram.env, **discord.env}
        settings = AllSettings(**{k.removeprefix("BACKCHAT_").lower(): v for k, v in env.items()})
        async with (
            serving(Telegram(settings), store, settings),
            serving(Discord(settings), store, settings, worker=None),
        ):
            await discord.ready()
            await discord.ask(1, "on Discord")
            await telegram.ask(int(Place(1, direct=True).id), "on Telegram")
    assert sorted(histories(store).values()) == [["on Discord"], ["on Telegram"]]
