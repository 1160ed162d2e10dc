"""The store's contract.

A chat with waiting messages holds one ticket. Only a ticket's first commit counts, so a job can be
handed to a second worker at any time. Every call is atomic, and safe to repeat when its outcome is
unknown; once open, a store waits out an outage instead of raising.
"""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.errors import BackchatError
from engine.queue.messages import ChatJob, ChatKey, Commit, Exchange, Message, Outcome, Reply
from engine.queue.store.outage import OutageRetry

FORMAT = 2
WORK = "work"
"""The notification channel for new tickets. Each account has one of its own name, for replies."""
ACCOUNTS = "accounts"
"""The table of every bot that has used the store, so that its queue is seen while it is down."""
RECEIVERS = "receivers"
"""The table of the process that has last begun to receive for each account."""
LASTING = (ACCOUNTS, "allowed", "blocked", "formerly", "pins", "pointer", "preferences", "taught")
"""The tables that outlive a Redis that loses its data. Each has a version, which `swap` changes."""
VERSIONS = "versions"
SOURCE = "source:"
"""Begins the names of the counts of replies by source."""
REPEATING_SOURCES = ("model", "")
"""Their replies may repeat what anyone in the chat has said. The others' are fixed texts."""
REDACTED = "…"
SEEN_SECONDS = 25 * 3600  # a platform may offer an unconfirmed message again for 24 hours
SWEEP_SECONDS = 300.0

Verdict = Literal["accepted", "duplicate", "busy"]


class Superseded(Exception):
    """Nothing was stored, since another process may have stored later messages already."""


@dataclass(frozen=True)
class Limits:
    chat_queue: int
    """Waiting messages and unsent replies that one chat may hold."""
    bot_queue: int
    """The same, for all chats of one account."""
    history_exchanges: int
    history_seconds: float
    takeover_seconds: float
    queue_seconds: float
    """How long a message or a reply is kept when no worker or bot takes it."""
    solo_attempt: int
    """From this attempt on, jobs are claimed one at a time, so a crash is blamed on one."""

    @property
    def bot_queue_for_busy_chats(self) -> int:
        """The last tenth of an account's queue is kept for chats that hold nothing."""
        return self.bot_queue - self.bot_queue // 10

    @property
    def chat_posts(self) -> int:
        """Posts get room beyond the queues' limits, so that a full chat can be told so."""
        return 2 * self.chat_queue + 2

    @property
    def bot_posts(self) -> int:
        return 2 * self.bot_queue + 2


class Depth(NamedTuple):
    waiting: int
    unsent: int


class Store(ABC):
    def __init__(self, limits: Limits, retry: OutageRetry) -> None:
        self.limits, self._retry = limits, retry
        self.leftover_seconds = 0.0
        """How long the text that was last erased may stay in the store's files."""

    @abstractmethod
    async def open(self) -> None:
        """Connect and check the format, or raise BackchatError."""

    @abstractmethod
    async def aclose(self) -> None: ...

    async def risks(self) -> list[str]:
        """How the store's own set-up could lose data, each with its remedy."""
        return []

    @abstractmethod
    async def accept(
        self,
        messages: Sequence[Message],
        refused: Collection[int] = (),
        receiver: str = "",
        exempt: Collection[int] = (),
        stop_when_full: bool = False,
    ) -> list[Verdict]:
        """Queue messages in order, unless they were seen before or a queue is full.

        Those whose index is in `refused` are only counted, as if their queue were full.
        Those in `exempt` are subject only to the limit of the bot's whole queue.
        With `stop_when_full`, the verdicts end before the first message that has no room; it and
        the rest are left untouched, to be offered again.
        One that `yields` is refused once half of a queue is taken, and never ends the verdicts.
        A `receiver` is fenced: if RECEIVERS names another for the account, this raises Superseded.
        """

    @abstractmethod
    async def claim(self, count: int) -> list[ChatJob]:
        """Take tickets, the overdue ones of other workers first."""

    @abstractmethod
    async def reissue(self, jobs: Sequence[ChatJob]) -> None:
        """Replace valid tickets with new ones, whose jobs include the messages since."""

    @abstractmethod
    async def commit(self, commits: Sequence[Commit]) -> list[bool]:
        """Consume, append to history, write the outbox, and issue a ticket if more are waiting.

        The reply of a commit with one of SILENT_OUTCOMES is not written.
        False means that the ticket was used or cancelled, and nothing was written.
        """

    @abstractmethod
    async def post(self, reply: Reply) -> None:
        """Add a reply to the outbox, unless its id was seen before or the outbox is full."""

    @abstractmethod
    async def seen(self, chat: ChatKey, message_id: str) -> bool:
        """Whether this id was accepted, refused or posted lately in the chat's room."""

    @abstractmethod
    async def outbox(self, account: str, skip: Collection[ChatKey], count: int) -> list[Reply]:
        """The oldest unsent reply of up to `count` chats. They stay until they are settled."""

    @abstractmethod
    async def settle(self, results: Sequence[tuple[Reply, Outcome]]) -> None:
        """Remove replies from the outbox, counting the messages that they cover."""

    @abstractmethod
    async def reset(self, chat: ChatKey) -> None:
        """Erase a chat's history, waiting messages and unsent answers, and cancel its ticket.

        That includes its `aside`.
        """

    @abstractmethod
    async def forget(self, author: str) -> None:
        """The same for one person's share of every chat.

        In those chats' history, the replies of REPEATING_SOURCES to others become REDACTED.
        """

    @abstractmethod
    async def clear(self, scope: str) -> None:
        """The same for every chat of a room, or of a place."""

    @abstractmethod
    async def move(self, old: str, new: str) -> None:
        """Put what one room holds in front of what another does, and cancel the tickets of both."""

    @abstractmethod
    async def oldest_waiting(self, account: str, count: int) -> list[Message]:
        """The first message of each of the account's chats among the `count` oldest tickets."""

    @abstractmethod
    async def depth(self, account: str) -> Depth: ...

    @abstractmethod
    async def sweep(self) -> None:
        """Delete expired data, and repair the indexes after a loss of data."""

    @abstractmethod
    async def missed(self, scope: str) -> list[Exchange]:
        """The unanswered questions that are still in the history of an account or a room."""

    @abstractmethod
    async def rooms(self, account: str) -> set[str]:
        """Those that hold any text."""

    @abstractmethod
    async def _counts(self) -> dict[str, int]: ...

    async def counts(self) -> dict[str, int]:
        """How many messages were `received`, and how many ended in each outcome."""
        return {k: n for k, n in (await self._counts()).items() if not k.startswith(SOURCE)}

    async def sources(self) -> dict[str, int]:
        """How many replies each source has given."""
        counts = (await self._counts()).items()
        return {k.removeprefix(SOURCE): n for k, n in counts if k.startswith(SOURCE)}

    @abstractmethod
    async def wait(self, channel: str, seconds: float) -> None:
        """Return on a notification, even one sent since the last wait, or after `seconds`."""

    @abstractmethod
    async def read(self, table: str, keys: Sequence[str] | None = None) -> dict[str, str]:
        """Shared state: some or all of a table's live entries."""

    @abstractmethod
    async def swap(
        self, table: str, key: str, old: str | None, new: str | None, seconds: float | None = None
    ) -> bool:
        """Compare and set, for `seconds` or for ever. None stands for no entry.

        It also succeeds when the entry is `new` already, which renews it.
        """

    async def versions(self) -> dict[str, str]:
        """Of each table in LASTING that has ever changed. A version is never used twice."""
        return await self.read(VERSIONS)

    async def get(self, table: str, key: str) -> str | None:
        return (await self.read(table, [key])).get(key)

    async def put(
        self, table: str, key: str, new: str | None, seconds: float | None = None
    ) -> None:
        while not await self.swap(table, key, await self.get(table, key), new, seconds):
            pass

    async def rename(self, table: str, old: str, new: str) -> None:
        """Move an entry, unless the new key has one already."""
        if (value := await self.get(table, old)) is not None:
            await self.swap(table, new, None, value)
            await self.put(table, old, None)

    async def takes_writes(self) -> bool:
        """Waits while the store refuses a small write. False while it still refuses others'."""
        await self.put("health", "written", uuid.uuid4().hex, 60)
        return not self._retry.down

    async def sweep_periodically(self) -> None:
        while True:
            await self.sweep()
            await asyncio.sleep(SWEEP_SECONDS)


def check_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise BackchatError(f"{where} holds data of a newer backchat; upgrade to use it")
