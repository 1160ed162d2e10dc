"""Asks Discord for what a session has not brought: servers, channels, members and history."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Any

import discord
from cachetools import TTLCache
from discord.http import Route
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from bots.discord.client import FAULTS, Client, is_refusal

Json = dict[str, Any]
PER_SECOND = 20
_CALL_SECONDS, _ATTEMPTS = 10.0, 5
_PAGE = 100
_FORMER_MEMBER = {"roles": [], "flags": 0}


class Lookups:
    """A call raises one of FAULTS when Discord keeps failing."""

    def __init__(self, client: Client, paced: bool) -> None:
        self._client, self._gap = client, 1 / PER_SECOND if paced else 0
        self._members: TTLCache[tuple[int, str], Json] = TTLCache(10_000, 60)
        self._turn, self._latest = asyncio.Lock(), float("-inf")

    @property
    def in_use(self) -> bool:
        return time.monotonic() - self._latest < 1

    async def _call(self, route: Route, **query: int) -> Any:
        async with self._turn:
            await asyncio.sleep(self._latest + self._gap - time.monotonic())
            self._latest = time.monotonic()
        return await self._client.call(
            self._client.http.request(route, params=query), _CALL_SECONDS
        )

    async def _get(self, route: Route, **query: int) -> Any:
        attempts = AsyncRetrying(
            retry=retry_if_exception(lambda e: isinstance(e, FAULTS) and not is_refusal(e)),
            wait=wait_exponential(multiplier=0.1),
            stop=stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )
        return await attempts(self._call, route, **query)

    async def _find(self, route: Route) -> Any:
        """None for what is gone, or closed to the bot."""
        try:
            return await self._get(route)
        except (discord.NotFound, discord.Forbidden):
            return None

    async def channel(self, channel: int) -> Any:
        return await self._find(Route("GET", "/channels/{channel_id}", channel_id=channel))

    async def fill_cache(self, server_id: int, channel_id: int) -> bool:
        """A session that another process began has told this one of no server, role or channel.

        False if the bot has lost the channel since.
        """
        client = self._client
        if not (server := client.get_guild(server_id)) or server.unavailable:
            if found := await self._find(Route("GET", "/guilds/{guild_id}", guild_id=server_id)):
                client.parse("GUILD_CREATE", found)
            if not (found and (server := client.get_guild(server_id))):
                return False
        if not server.get_channel_or_thread(channel_id):
            if found := await self.channel(channel_id):
                if is_thread := "thread_metadata" in found:
                    await self.fill_cache(server_id, int(found["parent_id"]))
                client.parse("THREAD_CREATE" if is_thread else "CHANNEL_CREATE", found)
            return bool(found)
        return True

    async def member(self, server: int, user: str) -> Json:
        """The roles, which a message has in an event and lacks in a channel's history."""
        if (member := self._members.get((server, user))) is None:
            path = "/guilds/{guild_id}/members/{user_id}"
            found = await self._find(Route("GET", path, guild_id=server, user_id=user))
            member = self._members[server, user] = found or _FORMER_MEMBER
        return dict(member)

    async def history(self, channel: int, after: int) -> AsyncGenerator[Json, None]:
        """The oldest first. Raises discord.NotFound or discord.Forbidden."""
        route = Route("GET", "/channels/{channel_id}/messages", channel_id=channel)
        while True:
            page = await self._get(route, after=after, limit=_PAGE) or []
            for message in sorted(page, key=lambda message: int(message["id"])):
                after = int(message["id"])
                yield message
            if len(page) < _PAGE:
                return
