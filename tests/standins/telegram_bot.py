"""Connects the real adapter to the stand-in, in the test's own event loop."""

import asyncio
from contextlib import asynccontextmanager

from backchat.settings import AllSettings
from bots.telegram.adapter import Telegram
from tests.standins.telegram import TOKEN
from tests.support.running import serving


def settings_for(standin, **changes):
    values = {"telegram_token": TOKEN, "pacing": False, **changes}
    return AllSettings(telegram_api_url=standin.server.url, **values)


def running(standin, store, **changes):
    """The whole bot, with a worker that echoes."""
    settings = settings_for(standin, **changes)
    return serving(Telegram(settings), store, settings)


@asynccontextmanager
async def listening(standin, receive, **options):
    """The adapter alone, handing what it hears to `receive`."""
    platform = Telegram(settings_for(standin), **options)
    async with platform.connect():
        task = asyncio.create_task(platform.listen(receive, None))
        try:
            yield platform, task
        finally:
            # Repeated, because the HTTP client can swallow a cancellation while it connects.
            while task.cancel():
                await asyncio.wait([task], timeout=0.1)
