"""The people: they write in direct chats, groups and topics, and note what they hear."""

import asyncio
import itertools
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from tests.faults.checker import Heard, Log, Said
from tests.faults.trace import Tag, Trace
from tests.standins.base import StandIn
from tests.support.running import until

FIRST_CHAT = 10_000
"""Lower numbers are free for people in groups, and for the admin's chats."""
_MEMBERS = (2, 3, 4)
_OPEN_IN_A_CHAT, _OPEN_ON_A_PLATFORM = 4, 500
"""People wait for a bot that lags, which keeps its queues short on any machine."""
_FIRST_STRANGER = 500_000
_STRANGERS = 0.01  # of all messages


@dataclass(eq=False)
class Chat:
    name: str
    standin: StandIn
    number: int
    direct: bool
    topic: int | None
    written: int = 0
    open: deque[Said] = field(default_factory=deque)
    """Its messages since the last one that was answered."""


def _sessions(standin):
    if standin.name != "discord":
        return None
    sessions = standin.gateway.sessions
    idle = [name for name, session in sessions.items() if session.socket is None]
    if len(idle) < len(sessions):  # nobody comes back for those, and Discord lets them lapse
        for name in idle:
            del sessions[name]
    return tuple(sessions)


class Crowd:
    def __init__(self, standins, rng):
        self._standins, self._rng, self._places = standins, rng, {}
        self.log, self.chats, self._open = Log(), [], Counter()
        self.answered, self.last_answer = Counter(), time.monotonic()
        self.proven_sessions, self._strangers = set(), itertools.count(_FIRST_STRANGER)
        for standin in standins:
            self._listen_to(standin)

    def add_chats(self, count, groups_only=False):
        """On each platform in turn: three direct chats, a group, and two topics of that group."""
        for index in range(len(self.chats), len(self.chats) + count):
            place, which = divmod(index, len(self._standins))
            standin, topic = self._standins[which], max(place % 6 - 3, 0)
            number, direct = FIRST_CHAT + place - topic, place % 6 < 3 and not groups_only
            chat = Chat(f"{standin.name[0]}{place}", standin, number, direct, topic or None)
            self._places[standin.name, number, chat.topic] = chat
            self.chats.append(chat)
        return self.chats[-count:]

    async def visit(self, standin):
        """A stranger writes once, and never again."""
        number = next(self._strangers)
        chat = Chat(f"{standin.name[0]}{number}", standin, number, direct=True, topic=None)
        self._places[standin.name, number, None] = chat
        await self.say(chat)

    def _listen_to(self, standin):
        record = standin.record

        async def hear(sent):
            if sent.chat >= FIRST_CHAT:
                chat = self._places.get((standin.name, sent.chat, sent.topic))
                self._note(chat, sent.text)
            await record(sent)

        standin.record = hear

    def _note(self, chat, text):
        self.log.heard.append(Heard(chat.name if chat else "nowhere", text, time.monotonic()))
        if chat and (trace := Trace.parse(text)) and trace.answers:
            while chat.open and chat.open[0].tag <= max(trace.answers):
                said = chat.open.popleft()
                self._open[chat.standin] -= not said.stranger
                if said.tag in trace.answers:
                    self.answered[chat.standin.name] += 1
                    self.last_answer = time.monotonic()
                    self.proven_sessions.update(said.sessions or ())

    async def say(self, chat, ending="."):
        """A group's members take turns, so that each of their messages needs its own answer."""
        tag, standin = Tag(chat.name, chat.written), chat.standin
        author = chat.number if chat.direct else _MEMBERS[tag.number % 3]
        said = Said(tag, time.monotonic(), _sessions(standin), author, author >= _FIRST_STRANGER)
        self.log.said.append(said)
        chat.written += 1
        chat.open.append(said)
        self._open[standin] += not said.stranger
        where = {} if chat.direct else {"group": chat.number, "topic": chat.topic, "mention": True}
        await standin.say(author, f"{tag}{ending}", **where)
        return tag

    async def chatter(self, chats, rate):
        """Some chats are far livelier than others, and half of the messages look unfinished."""
        weights = list(itertools.accumulate((rank + 1) ** -0.7 for rank in range(len(chats))))
        async for _ in ticks(rate):
            chat = self._rng.choices(chats, cum_weights=weights)[0]
            if self._open[chat.standin] >= _OPEN_ON_A_PLATFORM:
                continue
            if self._rng.random() < _STRANGERS:
                await self.visit(chat.standin)
            elif len(chat.open) < _OPEN_IN_A_CHAT:
                await self.say(chat, self._rng.choice([".", ""]))

    async def close(self):
        """One more answered message in each chat shows its final history, and that it works."""
        await asyncio.gather(*(standin.ready() for standin in self._standins))
        for chat in self.chats:
            await self.say(chat)
        await until(lambda: not any(chat.open for chat in self.chats), timeout=None)
        self.log.open_sessions = {s for one in self._standins for s in _sessions(one) or ()}


async def ticks(rate):
    """So many a second. Time that is lost to a stall is not made up for."""
    due = time.monotonic()
    while True:
        due = max(due + 1 / rate, time.monotonic() - 0.5)
        await asyncio.sleep(due - time.monotonic())
        yield
