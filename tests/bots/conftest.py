"""For the tests that hold on both platforms."""

from contextlib import asynccontextmanager

import pytest

from backchat.settings import AllSettings
from bots.discord.adapter import Discord
from bots.telegram.adapter import Telegram
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_gateway import MESSAGE_CONTENT
from tests.standins.telegram import TelegramStandIn
from tests.support.running import ADMIN, echo, serving, working


@pytest.fixture(params=[TelegramStandIn, DiscordStandIn], ids=["telegram", "discord"])
async def app(request, monkeypatch):
    """The platform as its users see it. The bot's settings point at it, and have one admin."""
    async with request.param() as standin:
        quick = {"BACKCHAT_PACING": "false", "BACKCHAT_BURST_SECONDS": "0"}
        admins = {"BACKCHAT_ADMINS": standin.author(ADMIN)}
        for name, value in (standin.env | quick | admins).items():
            monkeypatch.setenv(name, value)
        if standin.name == "discord":
            standin.gateway.granted = MESSAGE_CONTENT
        yield standin


@pytest.fixture(params=["sqlite", "redis"])
def either_store(request, monkeypatch):
    """Name it in `usefixtures`, so that it comes before the settings are read."""
    if request.param == "redis":
        monkeypatch.setenv("BACKCHAT_REDIS_URL", request.getfixturevalue("redis_server").url)


@pytest.fixture
def start(app, store):
    """Runs the bot with some settings changed, and with a worker that echoes."""

    @asynccontextmanager
    async def running(worker=echo, store=store, **changes):
        settings = AllSettings(**changes)
        platform = {"telegram": Telegram, "discord": Discord}[app.name](settings)
        async with serving(platform, store, settings, worker):
            await app.ready()
            yield

    return running


@pytest.fixture
def start_with_model(start, store, catalog):
    """The same, with a real worker on the toy models."""

    @asynccontextmanager
    async def running(wrap=None, store=store, **changes):
        settings = AllSettings(decode="greedy", device="cpu", **changes)
        async with start(None, store, **changes), working(store, settings, wrap):
            yield

    return running
