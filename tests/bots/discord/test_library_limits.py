"""What the unchanged discord.py cannot do, and so why the adapter does it itself.

When one of these fails after an upgrade, the code that it excuses can go.
"""

import asyncio
import inspect
from contextlib import asynccontextmanager

import pytest
from discord import AutoShardedClient, Client, Intents, Webhook
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from bots.discord import client as our_client
from tests.standins.discord import TOKEN
from tests.standins.discord_fixtures import discord_fixture, settings_fixture  # noqa: F401
from tests.standins.discord_payloads import Place
from tests.standins.discord_rest import Fault
from tests.support.running import until


@pytest.fixture
def library(discord, settings, monkeypatch):
    """Logs a stock client in. Its built-in gateway address is the stand-in's, under /built-in."""
    monkeypatch.setattr(Route, "BASE", f"{settings.discord_api_url}/api/v10")
    gateway = URL(settings.discord_api_url).with_scheme("ws")
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", gateway / "built-in")
    monkeypatch.setattr("discord.backoff.ExponentialBackoff.delay", lambda _: 0)

    @asynccontextmanager
    async def logged_in(kind):
        class Listener(kind):
            async def before_identify_hook(self, shard_id, *, initial=False):
                pass

            async def on_message(self, message):
                self.heard.append(message.content)

        async with Listener(intents=Intents(dm_messages=True)) as client:
            client.heard = []
            await client.login(TOKEN)
            yield client

    return logged_in


@asynccontextmanager
async def connected(discord, client):
    task = asyncio.create_task(client.connect())
    await discord.ready()
    try:
        yield task
    finally:
        await client.close()
        await asyncio.gather(task, return_exceptions=True)


async def test_the_sharded_client_loses_messages_when_one_resume_fails(
    discord, library, monkeypatch
):
    async with library(AutoShardedClient) as client, connected(discord, client):
        await until(lambda: client.shards[0]._parent.ws.session_id)
        monkeypatch.setattr(
            DiscordWebSocket, "DEFAULT_GATEWAY", client.shards[0]._parent.ws.gateway
        )
        discord.gateway.refusals = 1
        await discord.gateway.drop()
        await discord.say(1, "during")
        await discord.ready()
        await discord.say(1, "after")
        await until(lambda: client.heard)
    assert (client.heard, discord.gateway.resumes) == (["after"], 0)


async def test_the_sharded_client_replaces_a_session_at_its_built_in_address(
    discord, library, caplog
):
    async with library(AutoShardedClient) as client, connected(discord, client):
        await discord.gateway.drop(4009, resumable=False)
        await until(lambda: "/built-in" in caplog.text)


async def test_the_plain_client_crashes_when_its_first_attempt_fails(library):
    async with library(Client) as client:
        with pytest.raises(AttributeError, match="sequence"):
            await client.connect()


async def test_reading_goes_on_however_many_handlers_are_waiting(discord, library):
    waiting, never = [], asyncio.Event()

    async def on_message(_message):
        waiting.append(asyncio.current_task())
        await never.wait()

    async with library(AutoShardedClient) as client, connected(discord, client):
        client.on_message = on_message
        for number in range(200):
            await discord.say(1, str(number))
        await until(lambda: len(waiting) == 200)
        never.set()


async def test_leaving_the_gateway_ends_rest_too(discord, library):
    async with library(AutoShardedClient) as client:
        async with connected(discord, client):
            pass
        with pytest.raises(RuntimeError, match="closed"):
            await client.application_info()


async def test_an_event_that_cannot_be_read_ends_the_connection(discord, library):
    async with library(AutoShardedClient) as client, connected(discord, client) as connection:
        await discord.gateway.dispatch("MESSAGE_CREATE", {})
        with pytest.raises(KeyError):
            await connection


async def test_a_send_cancelled_during_a_global_limit_leaves_the_limit_on(discord, library):
    await discord.say(1, "hi")
    discord.rest.faults["send"].append(Fault(429, retry_after=25, everywhere=True))
    async with library(Client) as client:
        channel = client.get_partial_messageable(int(Place(1, direct=True).id))
        limited = asyncio.create_task(channel.send("hi"))
        await until(lambda: not client.http._global_over.is_set())
        limited.cancel()
        await asyncio.wait([limited])
        assert not client.http._global_over.is_set()


def test_an_answer_to_a_command_cannot_suppress_embeds():
    assert "suppress_embeds" not in inspect.signature(Webhook.edit_message).parameters


async def test_only_our_client_forgets_rate_limits_that_have_run_out(settings, monkeypatch):
    monkeypatch.setattr(our_client, "IDLE_SECONDS", 0.5)
    async with Client(intents=Intents.none()) as stock, our_client.Client(settings) as ours:
        names = ["run out", "running", "sending", *map(str, range(300))]
        for client in (stock, ours):
            run_out, running, sending, *_unlimited = map(client.http.get_ratelimit, names)
            now = asyncio.get_running_loop().time()
            run_out.expires, running.expires, sending.outgoing = now, now + 600, 1
        await asyncio.sleep(0.6)
        for client in (stock, ours):
            client.http.get_ratelimit("new")
        assert set(stock.http._buckets) == {*names, "new"}
        assert set(ours.http._buckets) == {"running", "sending", "new"}


async def test_only_our_client_uses_a_route_again_after_a_call_was_cancelled_as_it_ended(settings):
    async def call(client):
        async with client.http.get_ratelimit("route"):
            pass

    async with Client(intents=Intents.none()) as stock, our_client.Client(settings) as ours:
        for client in (stock, ours):
            ending = asyncio.create_task(call(client))
            await asyncio.sleep(0)
            ending.cancel()
            await asyncio.wait([ending])
        await asyncio.wait_for(call(ours), 10)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call(stock), 0.2)
