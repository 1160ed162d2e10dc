"""What travels between the bots and the workers. The store keeps these as JSON."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from engine.text.language import Language

Outcome = Literal["answered", "busy", "expired", "erased", "undeliverable"]
"""Every message ends as exactly one of these, and the store counts each."""

Notice = Literal["expired", "failed"]
"""Something that a worker has to tell a user; the bot puts it into words."""


class ChatKey(NamedTuple):
    """One conversation. No part holds a colon."""

    platform: str
    bot: str
    chat: str
    topic: str = ""

    @classmethod
    def parse(cls, key: str) -> "ChatKey":
        return cls(*key.split(":"))

    def __str__(self) -> str:
        return ":".join(self)

    @property
    def account(self) -> str:
        """The bot that sends and receives for this chat."""
        return f"{self.platform}:{self.bot}"

    @property
    def room(self) -> str:
        """The chat with all of its topics or threads, which share their settings."""
        return f"{self.platform}:{self.bot}:{self.chat}"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Envelope(Record):
    chat: ChatKey
    id: str
    """Unique within the chat. A reply has the id of the last message that it answers."""
    author: str
    """`platform:id` of the person who wrote the message, or whom the reply is for."""
    text: str
    at: float
    language: Language = "en"
    route: str = ""
    """What else the adapter needs to reply, such as the message to quote. Opaque to others."""


class Message(Envelope):
    """Something that a user said to the bot."""

    def reply(self, text: str, at: float, covers: int = 0, notice: Notice | None = None) -> "Reply":
        return Reply(**{**dict(self), "text": text, "at": at}, covers=covers, notice=notice)


class Reply(Envelope):
    """Something that the bot is to send."""

    covers: int = 0
    """How many messages it answers; none, for a notice or a command's result."""
    notice: Notice | None = None


class Exchange(Record):
    """One step of a chat's history."""

    author: str
    said: str
    reply: str
    at: float


@dataclass(frozen=True)
class Job:
    """A claimed ticket: the right to answer one chat's waiting messages."""

    ticket: str
    attempt: int
    messages: list[Message]
    history: list[Exchange]

    @property
    def chat(self) -> ChatKey:
        return self.messages[0].chat


@dataclass(frozen=True)
class Commit:
    """A job's result. It consumes the chat's first `consumed` messages."""

    ticket: str
    consumed: int
    reply: Reply
    exchange: Exchange | None = None
    outcome: Outcome | None = None
    """Set when the messages end here; otherwise the reply's delivery decides."""
