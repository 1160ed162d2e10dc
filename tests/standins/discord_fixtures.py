"""Fixtures that the Discord tests import."""

from contextlib import asynccontextmanager

import pytest

from backchat.settings import AllSettings
from bots.discord.adapter import Discord
from tests.standins.discord import DiscordStandIn
from tests.support.running import serving


@pytest.fixture(name="discord")
async def discord_fixture():
    async with DiscordStandIn() as standin:
        yield standin


@pytest.fixture(name="settings")
def settings_fixture(discord, monkeypatch):
    for name, value in discord.env.items():
        monkeypatch.setenv(name, value)
    return AllSettings(pacing=False, admins=discord.author(9))


@pytest.fixture(name="bot")
def bot_fixture(discord, store, settings):
    """Gives a context manager: `serving` has to end in the task in which it began."""

    @asynccontextmanager
    async def running(**options):
        async with serving(Discord(settings), store, settings, **options):
            await discord.ready()
            yield

    return running
