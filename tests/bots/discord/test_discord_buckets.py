"""The library's rate limits for each channel do not pile up."""

import asyncio

from backchat.settings import AllSettings
from bots.discord.client import Client


async def test_only_limits_that_have_run_out_are_forgotten(monkeypatch):
    monkeypatch.setattr("bots.discord.buckets.IDLE_SECONDS", 0.5)
    async with Client(AllSettings()) as client:
        names = ("unlimited", "run out", "running", "sending")
        _, run_out, running, sending = map(client.http.get_ratelimit, names)
        now = asyncio.get_running_loop().time()
        run_out.expires, running.expires, sending.outgoing = now, now + 600, 1
        await asyncio.sleep(0.6)
        client.http.get_ratelimit("new")
        assert set(client.http._buckets) == {"running", "sending", "new"}
