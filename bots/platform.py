"""What an adapter does: translate one platform's events and calls, and nothing else."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.lifecycle import PartState
from engine.queue.messages import ChatKey, Reply
from engine.queue.store.base import Store
from engine.settings import MAX_CHARACTERS
from engine.text.language import Language

CHECK_SECONDS = 10.0
"""The time limit for a call in `Platform.check`."""
_COMMAND = re.compile(r"\s*/([A-Za-z]\w{0,31})(?:\s+|$)", re.ASCII)


@dataclass(frozen=True)
class Incoming:
    """A person's message or button press. Adapters drop edits, bots and webhooks."""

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
    withheld: bool = False
    """It has a text, which the platform does not show to the bot."""
    album: str | None = None
    """Shared by the pictures that were sent together."""
    quoted_author: str | None = None
    quoted_text: str | None = ""
    """Of the person's message that it replies to. None if the platform does not show that."""
    memberships: frozenset[str] = frozenset()
    """The author's roles and the chat's server, as the allow and block lists name them."""
    manager: bool = False
    """The event itself shows that the author is one of the group's admins."""
    at: float | None = None
    """When it was written, by this host's clock, if that may be some time ago."""


@dataclass(frozen=True)
class Removed:
    """The bot has lost a room or a place, by being removed or because it was deleted."""

    scope: str


@dataclass(frozen=True)
class Moved:
    """A room has a new id."""

    old: str
    new: str


Event = Incoming | Removed | Moved
Receiver = Callable[[Sequence[Event]], Awaitable[None]]
"""Takes events in their order, and returns once they are stored. One call at a time."""
Suggester = Callable[[Incoming], Awaitable[list[str]]]
"""Completes the argument of a command that is still being typed."""


class SendLater(Exception):
    """The send may work if it is repeated; it may even have arrived."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        """`seconds` is the wait that the platform asked for."""
        super().__init__(reason)
        self.seconds = seconds


class SendElsewhere(Exception):
    """The chat's room has moved."""

    def __init__(self, room: str) -> None:
        super().__init__(room)
        self.room = room


class Undeliverable(Exception):
    """The platform will never take this reply. The reason holds no message text."""


class Failure(NamedTuple):
    reason: str
    at: float


class Health:
    """Whether a bot is receiving, for /status and /readyz."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        """The parts that are down now, such as the poll or a shard, and why."""
        self.last_failure: Failure | None = None
        self.stage: PartState = "starting"

    @property
    def ok(self) -> bool:
        return not self.problems

    def state(self) -> PartState:
        # A proxy may route only to a ready process, so an unreached webhook must count as ready.
        is_down = self.problems.keys() - {"webhook"}
        return "disconnected" if self.stage == "serving" and is_down else self.stage

    def expect(self, part: str) -> None:
        """The part is still connecting, which is not recorded as a failure."""
        self.problems[part] = "connecting"

    def down(self, part: str, reason: str) -> None:
        self.problems[part] = reason
        self.last_failure = Failure(f"{part}: {reason}", time.time())

    def up(self, part: str) -> None:
        self.problems.pop(part, None)


class Diagnosis(NamedTuple):
    """The result of one check of `backchat doctor`."""

    grade: Literal["ok", "skip", "warn", "FAIL"]
    text: str


class Platform(ABC):
    store: Store
    """Set before `listen`, for an adapter that has to keep its place in the events."""
    missing_permission_notice: str | None = None
    """Once connected: if the bot may not read all of a group, the key of the advice to show."""
    is_temporary = False
    """Its store ends with the process."""

    def __init__(self) -> None:
        self.health = Health()

    @property
    def sends_per_second(self) -> float:
        """The platform's limit over all chats."""
        return float("inf")

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[str]:
        """Log in, and give the account (`platform:bot id`). A bad token is a BackchatError."""

    @abstractmethod
    async def listen(self, receive: Receiver, suggest: Suggester) -> None:
        """Pass events on until cancelled, and reconnect after network faults."""

    @abstractmethod
    async def send(self, reply: Reply, text: str, part: int) -> None:
        """Send one of `render`'s parts, or raise SendLater, SendElsewhere or Undeliverable."""

    def take_over(self) -> None:  # noqa: B027
        """Called with each new lease, before any send: another process may have sent meanwhile."""

    def mark(self, chat: ChatKey) -> int | None:
        """Where the chat's messages end now, if `has_arrived` can go by that."""
        return None

    async def has_arrived(self, reply: Reply, part: int, mark: int) -> bool:
        """Whether a send since `mark` is sure to have worked. Raises what `send` does."""
        return False

    async def check(self) -> Diagnosis:
        """Test the set-up for `backchat doctor`, or raise BackchatError. The bot may be running."""
        return Diagnosis("ok", "There is nothing to check")

    def render(self, text: str) -> list[str]:
        """The text as messages that fit, ping nobody and format nothing."""
        return [text]

    def render_as_written(self, text: str) -> list[str]:
        """The same for the operator's own text, in which a mention of a person is to work."""
        return self.render(text)

    def limit_key(self, chat: ChatKey) -> str:
        """Chats with the same key share a rate limit of the platform's, and are sent to in turn."""
        return chat.place

    def gap(self, chat: ChatKey) -> float:
        """Seconds to leave between two sends under this chat's `limit_key`."""
        return 0.0

    def sends_per_minute(self, chat: ChatKey) -> float:
        """How many replies a room can take in the long run, which is its default rate limit."""
        return 90

    async def can_hold(self, incoming: Incoming) -> bool:
        """Whether it can stay with the platform for now, and hold up no other chat or command."""
        return False

    async def manages(self, incoming: Incoming) -> bool:
        """Whether the author is one of the group's own admins."""
        return incoming.manager

    async def show_typing(self, chat: ChatKey) -> None:  # noqa: B027
        """Show for some seconds that an answer is coming. A failure is ignored."""

    def dismiss(self, incoming: Incoming) -> None:  # noqa: B027
        """Remove any placeholder for this message, which will get no answer."""


def parse_command(text: str) -> tuple[str | None, str]:
    """`/name rest` as its lower-case name and the rest; other text has no name."""
    match = _COMMAND.match(text)
    return (match[1].lower(), text[match.end() :]) if match else (None, text)


def storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no store could write."""
    return text.strip()[-MAX_CHARACTERS:].encode(errors="replace").decode()


def split(text: str, limit: int, escape: Callable[[str], str] = str) -> list[str]:
    """Escaped parts of at most `limit` UTF-16 units, cut at white space where there is some."""
    parts = []
    while text:
        end = min(len(text), limit)
        while (units := len(escape(text[:end]).encode("utf-16-le")) // 2) > limit:
            end = end * limit // units
        if end < len(text):
            space = max(text.rfind("\n", end // 2, end), text.rfind(" ", end // 2, end))
            end = space + 1 or end
        if text[:end].strip():
            parts.append(escape(text[:end]))
        text = text[end:]
    return parts
