"""Puts messages into the store's queue, and refuses as few as it can when that is full."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from bots.inbound.limits import Rate, RateLimiter
from bots.platform import Incoming
from bots.state.bot import Bot
from engine.queue.messages import Message
from engine.replies.self_harm import speaks_of_self_harm

REGROUP_SECONDS = 30.0
"""From this age on, one person's messages are answered together even if others' lie between."""
STANDSTILL_SECONDS = 60.0
_RETRY_SECONDS = 0.5
_CRIES_FOR_HELP = Rate(3, 3)


class Arrival(NamedTuple):
    incoming: Incoming
    message: Message
    too_fast: bool = False
    """It is only counted."""
    exempt: bool = False
    """A full chat is no reason to refuse it."""


def regrouped(arrivals: Sequence[Arrival], now: float) -> list[Arrival]:
    """Each person's old messages next to their first, because a worker joins only neighbours."""
    groups: dict[Hashable, list[Arrival]] = {}
    recent = set()
    for index, arrival in enumerate(arrivals):
        message = arrival.message
        if now - message.at < REGROUP_SECONDS:
            recent.add(message.chat)
        key = index if message.chat in recent else (message.chat, message.author)
        groups.setdefault(key, []).append(arrival)
    return [arrival for group in groups.values() for arrival in group]


class Queueing:
    def __init__(self, bot: Bot, receiver: str) -> None:
        self._bot, self._receiver = bot, receiver
        self._cries, self._last_accepted = RateLimiter(), time.monotonic()

    async def put(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Returns those that were refused. While this waits, the platform keeps what is left."""
        refused: list[Arrival] = []
        left = [self._spared(a) if a.too_fast else a for a in regrouped(arrivals, time.time())]
        left = await self._offer(left, refused)
        left = [a if a.too_fast or a.exempt else self._spared(a) for a in left]
        while (left := await self._offer(left, refused)) and await self._may_wait(left[0]):  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_SECONDS)
        await self._offer(left, refused, stop_when_full=False)
        return refused

    def _spared(self, arrival: Arrival) -> Arrival:
        """A cry for help passes the limits, up to one of its own."""
        message = arrival.message
        is_cry = speaks_of_self_harm(message.text) and arrival.incoming.command in (None, "chat")
        if (
            is_cry
            and not message.overheard
            and self._cries.admit({message.author: _CRIES_FOR_HELP}, message.at)
        ):
            return arrival._replace(too_fast=False, exempt=True)
        return arrival

    async def _offer(
        self, arrivals: list[Arrival], refused: list[Arrival], stop_when_full: bool = True
    ) -> list[Arrival]:
        """Adds to `refused`, and returns what is left from the first that has no room."""
        if not arrivals:
            return []
        verdicts = await self._bot.store.accept(
            [arrival.message for arrival in arrivals],
            {index for index, arrival in enumerate(arrivals) if arrival.too_fast},
            self._receiver,
            {index for index, arrival in enumerate(arrivals) if arrival.exempt},
            stop_when_full,
        )
        refused += [a for a, verdict in zip(arrivals, verdicts, strict=False) if verdict == "busy"]
        if "accepted" in verdicts:
            self._last_accepted = time.monotonic()
        return arrivals[len(verdicts) :]

    async def _may_wait(self, first: Arrival) -> bool:
        # An exempt message lacks room only when the bot's whole queue is full, so that no other
        # chat's would fit either. Commands would, so the wait lasts only while the queue moves.
        if first.exempt and time.monotonic() - self._last_accepted < STANDSTILL_SECONDS:
            return True
        return await self._bot.platform.can_hold(first.incoming)
