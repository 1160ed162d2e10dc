"""Finds what happened while the bot had no session: which channels to read, and which it lost."""

from collections.abc import Iterable

import discord

from bots.discord.client import Client
from bots.discord.inbox import Inbox
from bots.discord.lookups import Json
from bots.discord.progress import Progress, Unread
from bots.platform import Removed
from engine.queue.messages import ChatKey

_OVERLAP = 5000 << 22  # five seconds, since the events of different channels come in no order


def _may_read(server: discord.Guild, channel: discord.abc.GuildChannel | discord.Thread) -> bool:
    """Asked first, because Discord bans an address that is refused too often."""
    if not isinstance(channel, discord.abc.Messageable):  # a forum, whose posts are threads
        return False
    if not server.me or (isinstance(channel, discord.Thread) and not channel.parent):
        return True
    return channel.permissions_for(server.me).read_message_history


class Gaps:
    def __init__(self, client: Client, progress: Progress, inbox: Inbox) -> None:
        self._client, self._progress, self._inbox = client, progress, inbox
        self._position = progress.position

    def _unheard_since(self, shard: int) -> int:
        return max(self._position.sessions[shard].heard - _OVERLAP, self._position.began)

    def _mark(self, channel: int, server: int | None, after: int) -> None:
        earlier = self._position.unread.get(channel)
        after = min(after, earlier.after) if earlier else after
        self._position.unread[channel] = Unread(server=server, after=after)

    def _mark_places(self, shard: int, direct_only: bool) -> None:
        latest_first = sorted(self._progress.places.items(), key=lambda item: -item[1].at)
        for channel, place in latest_first:
            is_shards = self._progress.shard_of(place.server) == shard
            if is_shards and not (direct_only and place.server):
                self._mark(channel, place.server, self._unheard_since(shard))

    def note_incomplete_replay(self, shard: int, now: int) -> None:
        self._mark_places(shard, direct_only=False)
        self._position.last_gap = now

    def note_new_session(self, shard: int, servers: Iterable[int], opened: int) -> None:
        """`servers` are all of the shard's. Their channels are listed later, one event for each."""
        servers = set(servers)
        known = {place.server for place in self._progress.places.values() if place.server}
        for server in (known | self._position.unchecked.keys()) - servers:
            if self._progress.shard_of(server) == shard:
                self.remove_server(server)
        for server in servers:
            self.note_outage(server)
        self._mark_places(shard, direct_only=True)
        session = self._position.sessions[shard]
        self._position.last_gap, session.heard = opened, max(session.heard, opened)

    def note_outage(self, server: int) -> None:
        since = self._unheard_since(self._progress.shard_of(server))
        self._position.unchecked.setdefault(server, since)

    def check_server(self, listed: Json) -> None:
        """Discord names the last message of each channel and open thread, used before or not."""
        server_id = int(listed["id"])
        after = self._position.unchecked.pop(server_id, None)
        if after is None or not (server := self._client.get_guild(server_id)):
            return
        channels = {int(c["id"]): c for c in [*listed["channels"], *listed.get("threads", [])]}
        for channel_id, fields in channels.items():
            channel = server.get_channel_or_thread(channel_id)
            is_newer = int(fields.get("last_message_id") or 0) > after
            if is_newer and channel and _may_read(server, channel):
                self._mark(channel_id, server_id, after)
        for channel_id, place in list(self._progress.places.items()):
            if place.server == server_id and channel_id not in channels:
                if not place.parent:
                    self.remove(channel_id)
                elif place.parent in channels:  # archived or deleted, which its history will show
                    self._mark(channel_id, server_id, after)

    def remove_server(self, server_id: int) -> None:
        server, places = self._client.get_guild(server_id), self._progress.places
        rooms = {c for c, place in places.items() if place.server == server_id and not place.parent}
        for room in rooms.union(channel.id for channel in (server.channels if server else ())):
            self.remove(room)
        self._position.unchecked.pop(server_id, None)

    def remove(self, channel: int, parent: int | None = None) -> None:
        bot = str(self._client.bot_id)
        chat = ChatKey("discord", bot, str(parent or channel), str(channel) if parent else "")
        self._inbox.add(Removed(chat.place if parent else chat.room))
        self._progress.forget_place(channel)
