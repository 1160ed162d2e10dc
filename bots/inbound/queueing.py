"""Puts messages into the store's queue, and refuses as few as it can when that is full."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from bots.inbound.limits import CRIES_FOR_HELP, Rate, RateLimiter
from bots.platform import Incoming
from bots.state.bot import Bot
from engine.queue.messages import Message
from engine.replies.self_harm import speaks_of_self_harm

REGROUP_SECONDS = 30.0
"""From this age on, one person's messages are answered together even if others' lie between."""
STANDSTILL_SECONDS = 60.0
_RETRY_SECONDS = 0.5
_SET_ASIDE = Rate(30, 60)
_MOST_FULL_CHATS = 8  # in one batch; with more, it is the bot's whole queue that is full


class Arrival(NamedTuple):
    incoming: Incoming
    message: Message
    refusal: Literal["too_fast", "busy"] | None = None
    """It is only counted, unless its message is `skipped`."""
    exempt: bool = False
    """A full chat is no reason to refuse it."""
    is_cry: bool = False
    """Its wording is that of a cry for help, for which it has passed a limit."""

    @property
    def is_talk(self) -> bool:
        return bool(self.message.text) and self.incoming.command in (None, "chat")

    def sounds_like_a_cry(self) -> bool:
        message = self.message
        return self.is_talk and not message.overheard and speaks_of_self_harm(message.text)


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
        self._limiter, self._last_accepted = RateLimiter(), time.monotonic()

    async def put(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Returns those that were refused. While this waits, the platform keeps what is left."""
        refused: list[Arrival] = []
        left = [self._spared(a) if a.refusal else a for a in regrouped(arrivals, time.time())]
        left = await self._offer([self._set_aside(a) if a.refusal else a for a in left], refused)
        left = [a if a.refusal or a.is_cry else self._spared(a) for a in left]
        while (left := await self._offer(left, refused)) and await self._may_wait(left[0]):  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_SECONDS)
        for _ in range(_MOST_FULL_CHATS):
            left = await self._offer(self._first_chat_refused(left), refused)
        await self._offer(left, refused, stop_when_full=False)
        return refused

    def _spared(self, arrival: Arrival) -> Arrival:
        """A cry for help that its wording shows passes the limits, up to one of its own."""
        message, is_cry = arrival.message, arrival.sounds_like_a_cry()
        if is_cry and self._limiter.admit({message.author: CRIES_FOR_HELP}, message.at):
            return arrival._replace(refusal=None, exempt=True, is_cry=True)
        return arrival

    def _set_aside(self, arrival: Arrival) -> Arrival:
        """Only a worker can tell a cry for help by its meaning, so one reads what is refused."""
        message, bucket = arrival.message, f"{arrival.message.author} aside"
        is_asked = arrival.is_talk and not message.uninvited
        if is_asked and self._limiter.admit({bucket: _SET_ASIDE}, message.at):
            message = message.model_copy(update={"chat": message.chat.aside, "skipped": True})
        return arrival._replace(message=message, refusal=arrival.refusal or "busy")

    def _first_chat_refused(self, arrivals: list[Arrival]) -> list[Arrival]:
        """For when the first of them has found no room."""
        return [
            self._set_aside(a)
            if a.message.chat == arrivals[0].message.chat and not (a.refusal or a.exempt)
            else a
            for a in arrivals
        ]

    async def _offer(
        self, arrivals: list[Arrival], refused: list[Arrival], stop_when_full: bool = True
    ) -> list[Arrival]:
        """Adds to `refused`, and returns what is left from the first that has no room."""
        if not arrivals:
            return []
        verdicts = await self._bot.store.accept(
            [arrival.message for arrival in arrivals],
            {i for i, a in enumerate(arrivals) if a.refusal and not a.message.skipped},
            self._receiver,
            {index for index, arrival in enumerate(arrivals) if arrival.exempt},
            stop_when_full,
        )
        refused += [
            arrival
            for arrival, verdict in zip(arrivals, verdicts, strict=False)
            if verdict == "busy" or (verdict == "accepted" and arrival.message.skipped)
        ]
        if "accepted" in verdicts:
            self._last_accepted = time.monotonic()
        return arrivals[len(verdicts) :]

    async def _may_wait(self, first: Arrival) -> bool:
        # An exempt message lacks room only when the bot's whole queue is full, so that no other
        # chat's would fit either. Commands would, so the wait lasts only while the queue moves.
        if first.exempt and time.monotonic() - self._last_accepted < STANDSTILL_SECONDS:
            return True
        return await self._bot.platform.can_hold(first.incoming)
