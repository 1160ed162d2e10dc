"""Turns the gateway's events, and the history of channels with a gap, into one ordered stream."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from weakref import WeakValueDictionary

import discord

from bots.discord.client import FAULTS, Client, describe
from bots.discord.events import from_message, may_concern_bot
from bots.discord.gaps import Gaps
from bots.discord.inbox import Inbox
from bots.discord.lookups import Json, Lookups
from bots.discord.progress import Progress, Unread, snowflake
from bots.platform import Incoming

DIRECT_SECONDS = 24 * 3600.0
"""How far back a direct chat is read. The store knows a message's id for a little longer."""
_UNKNOWN_CHANNEL = 10003
_CHECK_SECONDS = 0.5
_AFTER_FAULT_SECONDS = 10.0
_READERS = 8  # so that a slow call does not hold up the other channels
log = logging.getLogger(__name__)


def _id(data: Json, field: str) -> int | None:
    return int(data[field]) if data.get(field) else None


@contextmanager
def _skipped_if_unreadable(name: str) -> Iterator[None]:
    """The library lets such an event end the connection, which every replay would repeat."""
    try:
        yield
    except FAULTS:
        raise
    except Exception as error:
        log.warning("Skipped Discord's %s, which cannot be read (%s)", name, describe(error))


class Reader:
    def __init__(
        self,
        client: Client,
        lookups: Lookups,
        progress: Progress,
        inbox: Inbox,
        acknowledge: Callable[[discord.Interaction], Incoming | None],
        deadline_seconds: float,
    ) -> None:
        self.progress, self.inbox, self.gaps = progress, inbox, Gaps(client, progress, inbox)
        self._client, self._lookups, self._acknowledge = client, lookups, acknowledge
        self._position, self._server_seconds = (
            progress.position,
            min(deadline_seconds, DIRECT_SECONDS),
        )
        self.up_to_date: set[int] = set()
        """The shards that are connected, and have no replay to get through."""
        self._live: dict[int, int] = {}
        """For each shard, a message since its last gap. The session brings all that are later."""
        self._reading, self._failing = WeakValueDictionary[int, asyncio.Lock](), set[int]()
        self._forgotten: dict[str, int] = {}
        """Who has sent /forget while some history was unread, and when."""

    def expect_gap(self, shard: int) -> None:
        self._live.pop(shard, None)

    async def handle(self, shard: int, name: str, data: Json, replayed: bool) -> None:
        """Raises one of FAULTS if the event has to be read again."""
        with _skipped_if_unreadable(name):
            if name in ("MESSAGE_CREATE", "INTERACTION_CREATE"):
                await self._handle_message(shard, name, data, replayed)
            else:
                self._handle_change(shard, name, data)

    def _handle_change(self, shard: int, name: str, data: Json) -> None:
        match name:
            case "GUILD_DELETE" if data.get("unavailable"):
                self.gaps.note_outage(int(data["id"]))
            case "GUILD_DELETE":
                self.gaps.remove_server(int(data["id"]))
            case "CHANNEL_DELETE":
                self.gaps.remove(int(data["id"]))
            case "THREAD_DELETE":
                self.gaps.remove(int(data["id"]), int(data["parent_id"]))
        self._client.parse(name, data)
        if name == "GUILD_CREATE" and not data.get("unavailable"):
            self.expect_gap(shard)
            self.gaps.check_server(data)

    async def _handle_message(self, shard: int, name: str, data: Json, replayed: bool) -> None:
        server, session = _id(data, "guild_id"), self._position.sessions[shard]
        self._live[shard] = int(data["id"])
        if name == "INTERACTION_CREATE":
            incoming = self._acknowledge(self._client.parse(name, data))
        else:
            incoming = await self._translate(data, server)
        if incoming:
            channel = int(incoming.chat.topic or incoming.chat.chat)
            self._check_stranger(channel, server)
            if channel in self._position.unread and channel not in self._failing:
                await self._catch_up(channel)
            self._add(incoming, server, replayed)
        session.heard = max(session.heard, int(data["id"]))

    async def _translate(self, message: Json, server: int | None) -> Incoming | None:
        if not may_concern_bot(message, direct=server is None):
            return None
        if server:
            if not await self._lookups.fill_cache(server, int(message["channel_id"])):
                return None
            if "member" not in message and not message.get("webhook_id"):
                member = await self._lookups.member(server, message["author"]["id"])
                message = {**message, "guild_id": server, "member": member}
        return from_message(self._client.parse("MESSAGE_CREATE", message), self._client.bot_id)

    def _add(self, incoming: Incoming, server: int | None, late: bool) -> None:
        if late:
            written = discord.utils.snowflake_time(int(incoming.id)).timestamp()
            incoming = replace(incoming, at=self._client.clock.to_local(written))
        self.inbox.add(incoming)
        if incoming.command == "forget" and self._position.unread:
            self._forgotten[incoming.author] = int(incoming.id)
        room = int(incoming.chat.chat)
        self.progress.note_place(room, server)
        if incoming.chat.topic:
            self.progress.note_place(int(incoming.chat.topic), server, room)

    def _earliest(self, server: int | None) -> int:
        seconds = self._server_seconds if server else DIRECT_SECONDS
        return snowflake(self._client.clock.now() - seconds)

    def _check_stranger(self, channel: int, server: int | None) -> None:
        """Discord lists no bot's direct chats, so a new one may have begun during a gap."""
        is_new = server is None and channel not in self.progress.places
        if is_new and self._position.last_gap > self._earliest(server):
            after = self._position.began
            self._position.unread.setdefault(channel, Unread(server=None, after=after))

    async def _check_unlisted(self) -> None:
        """A store from an earlier release has no places, and a crash can cost the newest."""
        for channel in await self.progress.unlisted_rooms():
            with suppress(*FAULTS):  # the next start asks again
                if found := await self._lookups.channel(channel):
                    self._check_stranger(channel, server := _id(found, "guild_id"))
                    self.progress.note_place(channel, server)
                else:
                    self.gaps.remove(channel)

    async def keep_catching_up(self) -> None:
        """Reads the channels in which nobody writes first."""
        await self._check_unlisted()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            channels = iter(list(self._position.unread))
            await asyncio.gather(*(self._catch_up_on_each(channels) for _ in range(_READERS)))
            if self._position.unread.keys() & self._failing:
                await asyncio.sleep(_AFTER_FAULT_SECONDS)
            elif not self._position.unread:
                self._forgotten.clear()

    async def _catch_up_on_each(self, channels: Iterator[int]) -> None:
        for channel in channels:
            unread = self._position.unread.get(channel)
            if unread and self.progress.shard_of(unread.server) in self.up_to_date:
                await self._catch_up(channel)

    async def _catch_up(self, channel: int) -> None:
        async with self._reading.setdefault(channel, asyncio.Lock()):
            if not (unread := self._position.unread.get(channel)):
                return
            try:
                await self._read_history(channel, unread)
            except (discord.NotFound, discord.Forbidden) as error:
                place = self.progress.places.get(channel)
                if error.code == _UNKNOWN_CHANNEL and place and place.server:
                    self.gaps.remove(channel, place.parent)
                else:
                    log.info("May not read what was written in channel %d during a break", channel)
            except FAULTS as error:
                if channel not in self._failing:
                    log.warning("Cannot read channel %d yet (%s)", channel, describe(error))
                self._failing.add(channel)  # so its new messages no longer wait for the old
                return
            self._failing.discard(channel)
            if self._position.unread.get(channel) is unread:  # or a new gap has come meanwhile
                del self._position.unread[channel]

    async def _read_history(self, channel: int, unread: Unread) -> None:
        server, after = unread.server, max(unread.after, self._earliest(unread.server))
        shard = self.progress.shard_of(server)
        async with aclosing(self._lookups.history(channel, after)) as messages:
            async for message in messages:
                written = int(message["id"])
                # Slash commands are in no history, so later messages would overtake them.
                if written >= self._live.get(shard, written + 1):
                    return
                await self.inbox.wait_for_space()
                with _skipped_if_unreadable("message"):
                    incoming = await self._translate(message, server)
                    if incoming and written > self._forgotten.get(incoming.author, 0):
                        self._add(incoming, server, late=True)
