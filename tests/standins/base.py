"""What the platforms' stand-in servers share, so that one test can drive either."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass


@dataclass(frozen=True)
class Sent:
    """A message of the bot's, with its text as a person would read it on the screen."""

    id: int
    chat: int
    text: str
    reply_to: int | None = None
    topic: int | None = None


class StandIn(ABC):
    """An async context manager that serves one platform's API on loopback.

    People and groups are small positive numbers, and come into being when they are first used.
    A person's direct chat has the person's number, so groups need numbers that no person has.
    """

    name: str

    def __init__(self):
        self.sent = defaultdict(list)
        self.typing = []
        """The chat and topic of each typing indicator."""
        self._arrived = asyncio.Condition()

    @property
    @abstractmethod
    def env(self):
        """The BACKCHAT_ variables that point a bot at this server, with a valid token."""

    @abstractmethod
    async def ready(self):
        """Return once a bot would receive what is said."""

    @abstractmethod
    async def say(self, user, text, *, group=None, topic=None, mention=False, reply_to=None):
        """A person writes, in a direct chat unless `group` is given. Returns the message's id."""

    @abstractmethod
    async def command(self, user, name, argument="", *, group=None):
        """A person runs a command, in the way that the platform's own app does."""

    @abstractmethod
    def room(self, group):
        """The group as /id shows it."""

    @abstractmethod
    def promote(self, user, group):
        """Make a person one of the group's own admins."""

    @abstractmethod
    async def remove_bot(self, group):
        """Throw the bot out."""

    def author(self, user):
        """The person as BACKCHAT_ADMINS names them."""
        return f"{self.name}:{user}"

    async def record(self, sent):
        async with self._arrived:
            self.sent[sent.chat].append(sent)
            self._arrived.notify_all()

    async def replies(self, chat, count, timeout=60):
        """All that the bot has sent to a chat, once that is at least `count` messages."""
        async with asyncio.timeout(timeout), self._arrived:
            await self._arrived.wait_for(lambda: len(self.sent[chat]) >= count)
        return list(self.sent[chat])

    async def texts(self, chat, count):
        return [sent.text for sent in await self.replies(chat, count)]

    async def answer_to(self, chat, action):
        """The bot's next message to a chat, once `action` has been awaited."""
        count = len(self.sent[chat])
        await action
        return (await self.replies(chat, count + 1))[count]

    async def ask(self, user, text, group=None):
        said = self.say(user, text, group=group, mention=group is not None)
        return (await self.answer_to(group or user, said)).text

    async def run(self, user, name, argument="", group=None):
        given = self.command(user, name, argument, group=group)
        return (await self.answer_to(group or user, given)).text
