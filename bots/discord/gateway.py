"""Keeps the gateway connected.

This drives the library's socket in place of `Client.connect`, which dials a fixed host, crashes
when its first attempt fails, cannot pause reading, and can be stopped only along with REST.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import Route
from yarl import URL

from bots.discord.client import (
    CALL_SECONDS,
    FAULTS,
    LONGEST_PAUSE,
    WRONG_TOKEN,
    Client,
    describe,
    pause_after,
)
from engine.errors import BackchatError

_ADVICE = {
    4004: WRONG_TOKEN,
    4011: "Discord requires sharding of a bot in this many servers, which backchat lacks; "
    "remove the bot from some of them",
    4014: "Discord refused the bot's intents; turn on Message Content Intent under Privileged "
    "Gateway Intents, on the Bot page of the Developer Portal",
}
_END_SESSION, _KEEP_SESSION = 1000, 4000
_CLOSE_SECONDS = 1.0
_RESUME_ATTEMPTS = 20
"""Some minutes' worth. By then the session is gone, and its host may be as well."""
log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, client: Client, wait_for_room: Callable[[], Awaitable[None]]) -> None:
        self._client, self._wait_for_room = client, wait_for_room
        self._last: DiscordWebSocket | None = None
        self._failures = 0
        self._warned = False

    async def run(self) -> None:
        """Read events until cancelled. After a break, Discord replays what the session missed."""
        while True:
            try:
                await self._read(await self._open())
            except ReconnectWebSocket:
                log.debug("The gateway's connection ended")
            except discord.ConnectionClosed as closed:
                other = f"Discord closed the gateway with code {closed.code}; upgrade backchat"
                raise BackchatError(_ADVICE.get(closed.code, other)) from None
            except FAULTS as error:
                if isinstance(error, discord.HTTPException) and error.status == 401:
                    raise BackchatError(WRONG_TOKEN) from None
                if not self._warned:
                    log.warning("Cannot reach Discord's gateway (%s); retrying", describe(error))
                    self._warned = True
            await asyncio.sleep(pause_after(self._failures))
            self._failures += 1

    async def _open(self) -> DiscordWebSocket:
        last = self._last
        if last and last.session_id and self._failures < _RESUME_ATTEMPTS:
            opening = DiscordWebSocket.from_client(
                self._client,
                gateway=last.gateway,
                resume=True,
                session=last.session_id,
                sequence=last.sequence,
            )
        else:
            address = await self._address_for_new_session()
            opening = DiscordWebSocket.from_client(self._client, gateway=address, initial=True)
        async with asyncio.timeout(CALL_SECONDS):
            self._last = await opening
        self._warned = False
        return self._last

    async def _address_for_new_session(self) -> URL:
        gateway = await self._client.call(Route("GET", "/gateway/bot"))
        allowance = gateway["session_start_limit"]
        if allowance["remaining"] <= 1:  # Discord resets the token of a bot that uses them all
            seconds = allowance["reset_after"] / 1000
            log.warning("Today's Discord sessions are used up; waiting %.0f seconds", seconds)
            await asyncio.sleep(seconds)
        return URL(gateway["url"])

    async def _read(self, socket: DiscordWebSocket) -> None:
        opened, code = time.monotonic(), _KEEP_SESSION
        try:
            while True:
                await self._wait_for_room()
                await socket.poll_event()
        except asyncio.CancelledError:
            code = _END_SESSION
            raise
        finally:
            if time.monotonic() - opened > LONGEST_PAUSE:
                self._failures = 0
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await socket.close(code)
