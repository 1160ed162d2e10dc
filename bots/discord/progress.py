"""How far the bot has read Discord, kept in the store so that another process can go on.

It holds ids only. Times are snowflakes, which sort with the ids of messages.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from itertools import islice, starmap
from typing import Self

from discord.utils import time_snowflake
from pydantic import ConfigDict, Field

from engine.queue.messages import Record
from engine.queue.store.base import SEEN_SECONDS, Store

_PROGRESS = "discord-progress"
_REFRESH_SECONDS = 600.0
_PLACES_AT_ONCE = 32  # no message is stored meanwhile


def snowflake(at: float) -> int:
    return time_snowflake(datetime.fromtimestamp(at, UTC))


class _Changing(Record):
    model_config = ConfigDict(frozen=False)


class Session(_Changing):
    """One shard's place in the stream of events."""

    id: str | None = None
    url: str = ""
    sequence: int = 0
    heard: int
    """All before this was read, or is listed as unread."""


class Unread(Record):
    server: int | None
    after: int


class Position(_Changing):
    began: int
    """Nothing earlier is looked for: another installation may have answered it."""
    setup: str = ""
    """What the sessions were started with, and can be resumed only with."""
    sessions: dict[int, Session] = Field(default_factory=dict)
    unread: dict[int, Unread] = Field(default_factory=dict)
    """The channels whose history may hold messages that no session has brought."""
    unchecked: dict[int, int] = Field(default_factory=dict)
    """The servers whose channels Discord is yet to list, and since when they were not heard."""
    last_gap: int = 0


class Place(Record):
    """A direct chat, channel or thread in which somebody has written to the bot."""

    server: int | None = None
    parent: int | None = None
    at: float

    @property
    def is_lasting(self) -> bool:
        """A channel's settings outlast its history, and must go when the bot is removed."""
        return self.server is not None and self.parent is None


class Progress:
    def __init__(self, store: Store, bot: int, now: float) -> None:
        self._store, self._key, self._table = store, str(bot), f"discord-places:{bot}"
        self._kept_seconds = max(store.limits.history_seconds, SEEN_SECONDS)
        self.position = Position(began=snowflake(now - 1))  # the clock is only so exact
        self.places: dict[int, Place] = {}
        self._changed: set[int] = set()
        self._saved, self._pruned = "", time.time()

    async def load(self) -> Self:
        if saved := await self._store.get(_PROGRESS, self._key):
            self.position = Position.read(saved) or self.position
        stored = (await self._store.read(self._table)).items()
        self.places = {int(key): place for key, text in stored if (place := Place.read(text))}
        return self

    async def unlisted_rooms(self) -> set[int]:
        """The channels that have text in the store, but no place."""
        rooms = await self._store.rooms(f"discord:{self._key}")
        return {int(room.rpartition(":")[2]) for room in rooms} - self.places.keys()

    def use_setup(self, setup: str, shards: int) -> None:
        position = self.position
        if position.setup != setup:
            heard = min((s.heard for s in position.sessions.values()), default=position.began)
            position.sessions = {number: Session(heard=heard) for number in range(shards)}
            position.setup = setup

    def shard_of(self, server: int | None) -> int:
        return ((server or 0) >> 22) % len(self.position.sessions)

    def note_place(self, channel: int, server: int | None, parent: int | None = None) -> None:
        known, now = self.places.get(channel), time.time()
        if not known or now - known.at > _REFRESH_SECONDS:
            self.places[channel] = Place(server=server, parent=parent, at=now)
            self._changed.add(channel)
        if now - self._pruned > _REFRESH_SECONDS:  # the store lets the same ones expire
            self._pruned, since = now, now - self._kept_seconds
            self.places = {c: p for c, p in self.places.items() if p.is_lasting or p.at > since}

    def forget_place(self, channel: int) -> None:
        """Along with its threads."""
        for gone in [channel, *(c for c, place in self.places.items() if place.parent == channel)]:
            self.position.unread.pop(gone, None)
            if self.places.pop(gone, None):
                self._changed.add(gone)

    def snapshot(self) -> Callable[[], Awaitable[None]]:
        """Gives the call that saves it, to be made once all that was read so far is stored."""
        position = self.position.model_dump_json()
        changed = islice(self._changed, _PLACES_AT_ONCE)
        places = {channel: self.places.get(channel) for channel in changed}

        async def save() -> None:
            # First, because a place that is lost is found again, and what it has unread is not.
            if position != self._saved:
                await self._store.put(_PROGRESS, self._key, position)
                self._saved = position
            await asyncio.gather(*starmap(self._save_place, places.items()))

        return save

    async def _save_place(self, channel: int, place: Place | None) -> None:
        seconds = None if place and place.is_lasting else self._kept_seconds
        text = place.model_dump_json() if place else None
        await self._store.put(self._table, str(channel), text, seconds)
        if self.places.get(channel) is place:
            self._changed.discard(channel)
