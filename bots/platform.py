"""What an adapter does: translate one platform's events and calls, and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from engine.messages import ChatKey, Reply
from engine.text.language import Language


@dataclass(frozen=True)
class Incoming:
    """A person's message. Adapters drop edits, bots, webhooks and service messages."""

    chat: ChatKey
    id: str
    author: str
    """`platform:id`. Someone who posts as a group or a channel has that chat's negative id."""
    text: str
    """Without the bot's mention or the command's name; empty for a sticker or a bare photo."""
    direct: bool = False
    addressed: bool = False
    """It mentions the bot, replies to it, or names it in a command."""
    command: str | None = None
    """Lower-case and without the slash."""
    language: Language | None = None
    """The language of the user's app, where the platform tells."""
    route: str = ""


Receiver = Callable[[Sequence[Incoming]], Awaitable[None]]
"""Takes messages in their order, and returns once they are stored. One call at a time."""


class SendLater(Exception):
    """The send may work if it is repeated; it may even have arrived."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        """`seconds` is the wait that the platform asked for."""
        super().__init__(reason)
        self.seconds = seconds


class Undeliverable(Exception):
    """The platform will never take this reply. The reason holds no message text."""


class Platform(ABC):
    sends_per_second: float = float("inf")
    """The platform's limit over all chats."""

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[str]:
        """Log in, and give the account (`platform:bot id`). A bad token is a BackchatError."""

    @abstractmethod
    async def listen(self, receive: Receiver) -> None:
        """Pass messages on until cancelled, outlasting network faults."""

    @abstractmethod
    async def send(self, reply: Reply, text: str, part: int) -> None:
        """Send one of `render`'s parts, or raise SendLater or Undeliverable."""

    def render(self, text: str) -> list[str]:
        """The text as messages that fit, ping nobody and format nothing."""
        return [text]

    def gap(self, chat: ChatKey) -> float:
        """Seconds to leave between two sends to this chat."""
        return 0.0
