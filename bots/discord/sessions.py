"""Rations new gateway sessions. Discord resets the token of a bot that starts too many."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from discord.http import Route
from yarl import URL

from bots.discord.client import Client
from engine.queue.messages import Record

IDENTIFY_SECONDS = 5.0
_FREE_SHARE = 0.1  # of the day's sessions, which may be used without waiting
log = logging.getLogger(__name__)


class Allowance(Record):
    total: int
    remaining: int
    reset_after: int
    max_concurrency: int

    def pause(self) -> float:
        """Seconds to wait, so that what remains outlasts the day however often the bot starts.

        It depends on Discord's own count alone, which a crash cannot reset.
        """
        if self.remaining > (1 - _FREE_SHARE) * self.total:
            return 0
        return self.reset_after / 1000 * min(1, 2 / max(self.remaining, 1))


class Offer(Record):
    url: str
    shards: int
    session_start_limit: Allowance


class Sessions:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._rationing = asyncio.Lock()
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def offer(self) -> Offer:
        return Offer.model_validate(await self._client.call(Route("GET", "/gateway/bot")))

    @asynccontextmanager
    async def turn(self, shard: int) -> AsyncIterator[URL]:
        """Wait for the right to start one session, and give the address to start it at."""
        async with self._rationing:
            offer = await self.offer()
            allowance = offer.session_start_limit
            if seconds := allowance.pause():
                log.warning(
                    "Only %d of today's Discord sessions are left, as if the bot kept restarting; "
                    "waiting %.0f seconds",
                    allowance.remaining,
                    seconds,
                )
                await asyncio.sleep(seconds)
        bucket = self._turns[shard % allowance.max_concurrency]
        await bucket.acquire()
        try:
            yield URL(offer.url)
        except BaseException:
            bucket.release()
            raise
        asyncio.get_running_loop().call_later(IDENTIFY_SECONDS, bucket.release)
