"""What travels between the bots and the workers. The store keeps these as JSON."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from engine.text.language import Language

Outcome = Literal["answered", "busy", "expired", "erased", "undeliverable", "ignored"]
"""Every message ends as exactly one of these, and the store counts each.

Only an overheard message is `ignored`, and nothing of it is kept or sent.
"""

SILENT_OUTCOMES = ("busy", "ignored")
"""A commit with one of these writes no reply."""

SOURCES = ("book", "bank", "model", "unsure", "care")
"""What can give a reply, as the responder names them."""

Notice = Literal["expired", "failed", "nothing_to_retry", "no_other_answer"]
"""Something that a worker has to tell a user; the bot puts it into words."""

log = logging.getLogger(__name__)


class ChatKey(NamedTuple):
    """One conversation. No part holds a colon."""

    platform: str
    bot: str
    chat: str
    topic: str = ""
    member: str = ""
    """Set where each member of a group has a history of their own."""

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

    @property
    def place(self) -> str:
        """Where its messages appear, which all members share."""
        return f"{self.room}:{self.topic}"

    @property
    def aside(self) -> "ChatKey":
        """Where its `skipped` messages wait, so that they take no room from the others."""
        return self._replace(member=f"{self.member}~")


def digest(payload: str) -> str:
    """Stands for the id of a record that cannot be read. Redis's Lua has no other hash."""
    stored = payload.encode(errors="surrogateescape")
    return hashlib.sha1(stored, usedforsecurity=False).hexdigest()


@lru_cache
def _warn_once(kind: str, payload_digest: str) -> None:
    log.warning("Skipped a stored %s that cannot be read (%.8s)", kind, payload_digest)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def read(cls, payload: str) -> Self | None:
        """None for a damaged record, which would otherwise end every process that meets it."""
        try:
            return cls.model_validate_json(payload)
        except ValidationError:
            _warn_once(cls.__name__.lower(), digest(payload))
            return None

    @classmethod
    def read_all(cls, payloads: Iterable[str]) -> list[Self]:
        return list(filter(None, map(cls.read, payloads)))


class Envelope(Record):
    chat: ChatKey
    id: str
    """Unique within the room. A reply has the id of the last message that it answers."""
    author: str
    """`platform:id` of the person who wrote the message, or whom the reply is for."""
    text: str
    at: float
    language: Language = "en"
    route: str = ""
    """What else the adapter needs to reply, such as the message to quote. Opaque to others."""
    uninvited: bool = False
    """The bot chose to join in, so nobody is waiting for an answer or a failure notice."""

    @classmethod
    def stored(cls, chat: str, payload: str) -> Self:
        """A record that is kept under `chat`, which differs from its own once a group has moved.

        A damaged one comes back empty and dated 1970, so it expires like any old message.
        """
        if not (record := cls.read(payload)):
            return cls(chat=ChatKey.parse(chat), id=digest(payload), author="", text="", at=0)
        if str(record.chat) == chat:
            return record
        return record.model_copy(update={"chat": ChatKey.parse(chat)})


class Message(Envelope):
    """Something that a user said to the bot."""

    retry: bool = False
    """It has no text, and asks for another answer to its author's last exchange."""
    standalone: bool = False
    """Its text is a `Call`, which brings its own history and adds to none; see calls.py."""
    overheard: bool = False
    """It was not said to the bot, which answers only if the operator's book is sure."""
    quoted: str = ""
    """Another message that it shows to the bot. That is read with it, and enters no history."""
    skipped: bool = False
    """It was over a limit, and gets an answer only if it is a cry for help."""

    @property
    def yields(self) -> bool:
        """It may take only the first half of a queue, and is not worth waiting with."""
        return self.overheard or self.skipped

    def for_notice(self, subject: str) -> Self:
        """The message under another id, for a notice that is not its answer."""
        return self.model_copy(update={"id": f"{self.id}-{subject}"})

    def for_meanwhile(self, subject: str) -> Self:
        """The same without the route, which the answer itself will need."""
        return self.for_notice(subject).model_copy(update={"route": ""})

    def reply(self, text: str, at: float, covers: int = 0, notice: Notice | None = None) -> "Reply":
        fields = {**vars(self), "text": text, "at": at, "asked_at": self.at}
        return Reply(**fields, covers=covers, notice=notice)


class Reply(Envelope):
    """Something that the bot is to send."""

    covers: int = 0
    """How many messages it answers; none, for a notice or a command's result."""
    notice: Notice | None = None
    asked_at: float = 0
    buttons: dict[str, str] = {}
    """Labels, and the command that each stands for."""
    as_written: bool = False
    """The operator wrote it, so its mentions of people are to work."""


class Exchange(Record):
    """One step of a chat's history."""

    author: str
    said: str
    reply: str
    at: float
    source: str = ""
    """What gave the reply, as the responder names it. Empty in history from before 0.4.0."""
    missed: bool = False
    """`said` was a question that the bot could not answer."""


_HISTORY = TypeAdapter(list[Exchange])


def read_history(lines: str) -> list[Exchange]:
    """One exchange a line. Every job brings a whole history, so that is read in one call."""
    try:
        return _HISTORY.validate_json("[" + lines.replace("\n", ",") + "]")
    except ValidationError:
        return Exchange.read_all(lines.split("\n"))


@dataclass(frozen=True)
class ChatJob:
    """A claimed ticket: the right to answer one chat's waiting messages."""

    ticket: str
    attempt: int
    messages: list[Message]
    history: list[Exchange]
    before_silence: Sequence[Exchange] = ()
    """What a worker has taken out of `history`, since the conversation has begun afresh."""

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
    replaces: Exchange | None = None
    """Is removed from the history when `exchange` is added."""
    kept: bool = True
    """Otherwise `exchange` is only counted, by its source."""
