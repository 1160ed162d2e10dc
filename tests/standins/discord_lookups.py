"""What a bot can ask the stand-in about its server, channels, members and their history."""

from bisect import bisect_right
from collections import defaultdict

from tests.standins import discord_payloads as payloads
from tests.standins.discord_rest import ApiError


class Server:
    """The one server, along with the direct chats."""

    def __init__(self):
        self.places, self.messages = {}, {}
        self.roles = defaultdict(list)
        """By person."""
        self.has_bot = self.may_read_history = True
        self.archived, self.former_members = set(), set()
        self._history = defaultdict(list)

    def add(self, message):
        number = int(message["id"])
        if number not in self.messages:
            self._history[message["channel_id"]].append(number)
            self._history[message["channel_id"]].sort()  # a placeholder's id is older
        self.messages[number] = message

    def listed(self):
        """As GUILD_CREATE gives it."""
        places = [p for p in self.places.values() if not p.direct and p not in self.archived]
        channels = [self._describe(place) for place in places]
        return {
            **payloads.guild(),
            "unavailable": False,
            "channels": [c for c in channels if "thread_metadata" not in c],
            "threads": [c for c in channels if "thread_metadata" in c],
        }

    def _describe(self, place):
        last = self._history[place.id][-1:]
        return {**payloads.channel(place), "last_message_id": str(*last) or None}

    def _place(self, channel_id):
        if not (place := self.places.get(channel_id)):
            raise ApiError(404, 10003, "Unknown Channel")
        if not (place.direct or self.has_bot):
            raise ApiError(403, 50001, "Missing Access")
        return place

    async def get_guild(self, _, guild_id):
        if not self.has_bot:
            raise ApiError(404, 10004, "Unknown Guild")
        return payloads.guild()

    async def get_channel(self, _, channel_id):
        return self._describe(self._place(channel_id))

    async def get_member(self, _, guild_id, user_id):
        person = int(user_id) - payloads.person_id(0)
        if person in self.former_members:
            raise ApiError(404, 10007, "Unknown Member")
        return {**payloads.member(self.roles[person]), "user": payloads.user(int(user_id))}

    def history(self, channel_id, after, limit):
        """The oldest ones after the id, but the newest of them first."""
        if not (self._place(channel_id).direct or self.may_read_history):
            return []
        ids = self._history[channel_id]
        start = bisect_right(ids, after)
        return [self.messages[n] for n in ids[start : start + limit][::-1] if n in self.messages]
