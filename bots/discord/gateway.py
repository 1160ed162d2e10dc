"""Keeps the gateway connected.

This drives the library's socket in place of its `connect`, which loses messages when one attempt to
resume fails, dials a fixed host, cannot pause reading, and can be stopped only along with REST.
tests/bots/discord/test_library_limits.py shows each.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import Route
from tenacity import RetryCallState
from yarl import URL

from bots.discord.client import (
    CALL_SECONDS,
    FAULTS,
    LONGEST_PAUSE,
    NO_INTENT,
    WRONG_TOKEN,
    Client,
    describe,
    retrying,
)
from bots.discord.progress import snowflake
from bots.discord.reader import Reader
from bots.platform import Health
from engine.errors import BackchatError
from engine.lifecycle import race
from engine.queue.messages import Record

IDENTIFY_SECONDS = 5.0
_FREE_SHARE = 0.1  # of the day's sessions, which may be used without waiting
_ADVICE = {4004: WRONG_TOKEN, 4014: NO_INTENT}
_MORE_SHARDS_NEEDED = 4011
_KEEP_SESSION = 4000  # a normal closing would end it, for the next process too
_CLOSE_SECONDS = 1.0
_RESUME_ATTEMPTS = 20
"""Some minutes' worth. By then the session is gone, and its host may be as well."""
_FIRST_RESUME_ATTEMPTS = 5
"""For a session from the store, which may be of any age."""
log = logging.getLogger(__name__)


class SessionStartLimit(Record):
    total: int
    remaining: int
    reset_after: int
    max_concurrency: int

    def pause(self) -> float:
        """Seconds to wait, so that what remains lasts the day however often the bot starts.

        It depends on Discord's own count alone, which a crash cannot reset.
        """
        if self.remaining > (1 - _FREE_SHARE) * self.total:
            return 0
        return self.reset_after / 1000 * min(1, 2 / max(self.remaining, 1))


class GatewayInfo(Record):
    url: str
    shards: int
    session_start_limit: SessionStartLimit


class Gateway:
    """Runs as many shards as Discord recommends, and starts anew when it asks for more."""

    def __init__(self, client: Client, health: Health, reader: Reader) -> None:
        self.client, self.health, self.reader = client, health, reader
        self._daily_limit = asyncio.Lock()
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def _info(self) -> GatewayInfo:
        return GatewayInfo.model_validate(await self.client.request(Route("GET", "/gateway/bot")))

    @asynccontextmanager
    async def new_session(self, shard: int) -> AsyncIterator[URL]:
        """Wait for the right to start one session, and give the address to start it at.

        Discord resets the token of a bot that starts too many.
        """
        async with self._daily_limit:
            info = await self._info()
            limit = info.session_start_limit
            if seconds := limit.pause():
                log.warning(
                    "Only %d of today's Discord sessions are left, as if the bot kept restarting; "
                    "waiting %.0f seconds",
                    limit.remaining,
                    seconds,
                )
                await asyncio.sleep(seconds)
        bucket = self._turns[shard % limit.max_concurrency]
        await bucket.acquire()
        try:
            yield URL(info.url)
        except BaseException:
            bucket.release()
            raise
        asyncio.get_running_loop().call_later(IDENTIFY_SECONDS, bucket.release)

    async def run(self) -> None:
        while True:
            attempts = retrying(partial(self.note_fault, "gateway"))
            info: GatewayInfo = await attempts(self._info)
            self.health.up("gateway")
            self.client.use_shards(info.shards)
            setup = f"{Route.BASE} {info.shards} {self.client.intents.value}"
            self.reader.progress.use_setup(setup, info.shards)
            await race(*(Shard(self, number).run() for number in range(info.shards)))
            log.info("Discord asks for more than %d shards", info.shards)

    def note_fault(self, part: str, error: Exception) -> None:
        if isinstance(error, discord.HTTPException) and error.status == 401:
            raise BackchatError(WRONG_TOKEN) from None
        if self.health.problems.get(part) != describe(error):
            log.warning("Cannot reach Discord's gateway (%s); retrying", describe(error))
        self.health.down(part, describe(error))


class _Unparsed(dict[str, Callable[[Any], None]]):
    """Stands in for a socket's parsers, which could not wait for a look-up."""

    def __init__(self) -> None:
        self.events: list[tuple[str, Any]] = []

    def __missing__(self, name: str) -> Callable[[Any], None]:
        return lambda data: self.events.append((name, data))


class Shard:
    def __init__(self, gateway: Gateway, number: int) -> None:
        self._gateway, self._number, self._name = gateway, number, f"shard {number}"
        self._reader, self._resume_attempts = gateway.reader, _FIRST_RESUME_ATTEMPTS
        self._session = self._reader.progress.position.sessions[number]
        self._replaying, self._opened = False, 0

    async def run(self) -> None:
        """Read events until more shards are needed. After a break, Discord replays the missed."""
        self._gateway.health.expect(self._name)
        try:
            async for attempt in retrying(self._note_break, (ReconnectWebSocket, *FAULTS)):
                with attempt:
                    state = attempt.retry_state
                    await self._read(await self._open(state.attempt_number), state)
        except discord.ConnectionClosed as closed:
            if closed.code != _MORE_SHARDS_NEEDED:
                other = f"Discord closed the gateway with code {closed.code}; upgrade backchat"
                raise BackchatError(_ADVICE.get(closed.code, other)) from None

    def _note_break(self, error: Exception) -> None:
        if isinstance(error, ReconnectWebSocket):
            self._gateway.health.down(self._name, "disconnected")
        else:
            self._gateway.note_fault(self._name, error)

    def _now(self) -> int:
        return snowflake(self._gateway.client.clock.now())

    async def _open(self, attempt: int) -> DiscordWebSocket:
        session = self._session
        self._replaying = bool(session.id) and attempt <= self._resume_attempts
        if self._replaying:
            return await self._dial(
                gateway=URL(session.url), resume=True, session=session.id, sequence=session.sequence
            )
        async with self._gateway.new_session(self._number) as address:
            self._opened = self._now()
            return await self._dial(gateway=address, initial=True)

    async def _dial(self, **how: Any) -> DiscordWebSocket:
        async with asyncio.timeout(CALL_SECONDS):
            client = self._gateway.client
            socket = await DiscordWebSocket.from_client(client, shard_id=self._number, **how)
        self._gateway.health.up(self._name)
        self._resume_attempts = _RESUME_ATTEMPTS
        return socket

    async def _read(self, socket: DiscordWebSocket, retries: RetryCallState) -> None:
        opened, unparsed = time.monotonic(), _Unparsed()
        socket._discord_parsers = unparsed
        try:
            while True:
                await self._reader.inbox.wait_for_space()
                await socket.poll_event()
                while unparsed.events:
                    await self._handle(*unparsed.events.pop(), socket.sequence or 0)
        finally:
            self._reader.up_to_date.discard(self._number)
            if socket.session_id is None:  # Discord has refused it
                self._session.id = None
            if time.monotonic() - opened > LONGEST_PAUSE:
                retries.attempt_number = 1  # the connection was good, so the back-off starts anew
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await socket.close(_KEEP_SESSION)

    async def _handle(self, name: str, data: Any, sequence: int) -> None:
        """The sequence number moves last, so an event that is interrupted comes again."""
        session, reader, shard = self._session, self._reader, self._number
        if name == "READY":
            if session.sequence:
                log.warning("Discord has ended the session; catching up from the chats' history")
            reader.expect_gap(shard)
            servers = (int(server["id"]) for server in data["guilds"])
            reader.gaps.note_new_session(shard, servers, self._opened)
            session.id, session.url = data["session_id"], data["resume_gateway_url"]
        elif self._replaying and sequence > session.sequence + 1:
            reader.expect_gap(shard)
            reader.gaps.note_incomplete_replay(shard, self._now())
        self._replaying &= name != "RESUMED"
        await reader.handle(shard, name, data, self._replaying)
        session.sequence = sequence
        if not self._replaying:
            reader.up_to_date.add(shard)
