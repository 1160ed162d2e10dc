"""Makes a share of the calls to a stand-in fail, some of them after they have taken effect."""

import asyncio
import itertools
import json
from contextlib import suppress

from aiohttp import web

from tests.standins.discord_rest import Fault
from tests.standins.telegram_server import too_many_requests

KINDS = ("429", "5xx", "5xx after taking effect", "silence", "silence after taking effect")
_CALLS = {
    "POST sendMessage": "send",
    "POST messages": "send",
    "POST getUpdates": "poll",
    "POST editMessageReplyMarkup": "look-up",
    "GET messages": "look-up",
}
_LIMITED = {"telegram": too_many_requests(1).body, "discord": Fault(429, retry_after=0.5).body}


class Weather:
    def __init__(self, platform, rng, happened):
        self._platform, self._rng, self._happened = platform, rng, happened
        self._kinds = itertools.cycle(KINDS)
        self.failing_sends, self.silence_seconds = 0.0, 0.0
        self.next_poll = None
        """How it is to fail."""

    def _fate(self, call):
        if call == "poll":
            kind, self.next_poll = self.next_poll, None
            return kind
        return next(self._kinds) if call and self._rng.random() < self.failing_sends else None

    @web.middleware
    async def middleware(self, request, handler):
        call = _CALLS.get(f"{request.method} {request.path.rpartition('/')[2]}")
        if not (kind := self._fate(call)):
            return await handler(request)
        if kind.endswith("effect"):
            await handler(request)
        self._happened[f"{self._platform} {call}: {kind}"] += 1
        if kind == "429":
            headers = {"Content-Type": "application/json", "Via": "1.1 google"}
            body = json.dumps(_LIMITED[self._platform]).encode()
            return web.Response(status=429, body=body, headers=headers)
        if kind.startswith("silence"):
            # Mostly short, or a silent poll would stop all traffic for much of the run.
            await asyncio.sleep(self.silence_seconds * self._rng.random() ** 4)
            with suppress(AttributeError):  # the bot has hung up first
                request.transport.abort()
        return web.Response(status=self._rng.choice([500, 502, 503, 504]), text="<html>")
