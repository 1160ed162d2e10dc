"""Keeps the gateway connected.

This drives the library's socket in place of `Client.connect`, which dials a fixed host, crashes
when its first attempt fails, cannot pause reading, and can be stopped only along with REST.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket

from bots.discord.client import (
    CALL_SECONDS,
    FAULTS,
    LONGEST_PAUSE,
    NO_INTENT,
    WRONG_TOKEN,
    Client,
    describe,
    pause_after,
)
from bots.discord.sessions import Sessions
from bots.state.health import Health
from engine.errors import BackchatError
from engine.lifecycle import race

_ADVICE = {4004: WRONG_TOKEN, 4014: NO_INTENT}
_MORE_SHARDS_NEEDED = 4011
_END_SESSION, _KEEP_SESSION = 1000, 4000
_CLOSE_SECONDS = 1.0
_RESUME_ATTEMPTS = 20
"""Some minutes' worth. By then the session is gone, and its host may be as well."""
log = logging.getLogger(__name__)


class Gateway:
    """Runs as many shards as Discord recommends, and starts anew when it asks for more."""

    def __init__(
        self, client: Client, health: Health, wait_for_room: Callable[[], Awaitable[None]]
    ) -> None:
        self.client, self.health, self.wait_for_room = client, health, wait_for_room
        self.sessions = Sessions(client)

    async def run(self) -> None:
        while True:
            count = await self._count_shards()
            self.client.use_shards(count)
            await race(*(Shard(self, number).run() for number in range(count)))
            log.info("Discord asks for more than %d shards", count)

    async def _count_shards(self) -> int:
        failures = 0
        while True:
            try:
                count = (await self.sessions.offer()).shards
            except FAULTS as error:
                self.note_fault("gateway", error)
            else:
                self.health.up("gateway")
                return count
            await asyncio.sleep(pause_after(failures))
            failures += 1

    def note_fault(self, part: str, error: Exception) -> None:
        if isinstance(error, discord.HTTPException) and error.status == 401:
            raise BackchatError(WRONG_TOKEN) from None
        if self.health.problems.get(part) != describe(error):
            log.warning("Cannot reach Discord's gateway (%s); retrying", describe(error))
        self.health.down(part, describe(error))


class Shard:
    def __init__(self, gateway: Gateway, number: int) -> None:
        self._gateway, self._number, self._name = gateway, number, f"shard {number}"
        self._last: DiscordWebSocket | None = None
        self._failures = 0

    async def run(self) -> None:
        """Read events until more shards are needed. After a break, Discord replays the missed."""
        self._gateway.health.expect(self._name)
        while True:
            try:
                await self._read(await self._open())
            except ReconnectWebSocket:
                self._gateway.health.down(self._name, "disconnected")
            except discord.ConnectionClosed as closed:
                if closed.code == _MORE_SHARDS_NEEDED:
                    return
                other = f"Discord closed the gateway with code {closed.code}; upgrade backchat"
                raise BackchatError(_ADVICE.get(closed.code, other)) from None
            except FAULTS as error:
                self._gateway.note_fault(self._name, error)
            await asyncio.sleep(pause_after(self._failures))
            self._failures += 1

    async def _open(self) -> DiscordWebSocket:
        last = self._last
        if last and last.session_id and self._failures < _RESUME_ATTEMPTS:
            return await self._dial(
                gateway=last.gateway, resume=True, session=last.session_id, sequence=last.sequence
            )
        async with self._gateway.sessions.turn(self._number) as address:
            return await self._dial(gateway=address, initial=True)

    async def _dial(self, **how: Any) -> DiscordWebSocket:
        async with asyncio.timeout(CALL_SECONDS):
            client = self._gateway.client
            self._last = await DiscordWebSocket.from_client(client, shard_id=self._number, **how)
        self._gateway.health.up(self._name)
        return self._last

    async def _read(self, socket: DiscordWebSocket) -> None:
        opened, code = time.monotonic(), _KEEP_SESSION
        try:
            while True:
                await self._gateway.wait_for_room()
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
