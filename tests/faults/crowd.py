"""The people: they write in direct chats, groups and topics, and note what they hear."""

import asyncio
import itertools
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from tests.faults.checker import Heard, Log, Said
from tests.faults.trace import Tag, Trace
from tests.standins.base import StandIn

FIRST_CHAT = 10_000
"""Lower numbers are free for people in groups, and for the admin's chats."""
_MEMBERS = (2, 3, 4)
_IN_ONE_SESSION, _IN_ALL = 4, 16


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

    def awaited(self):
        """How many of those can still count on an answer."""
        sessions = _sessions(self.standin)
        return sum(sessions is None or not {*m.sessions}.isdisjoint(sessions) for m in self.open)

    def has_room(self):
        """People wait for a bot that lags, which keeps a chat under its limit on any machine."""
        return self.awaited() < _IN_ONE_SESSION and len(self.open) < _IN_ALL


def _sessions(standin):
    if standin.name != "discord":
        return None
    sessions = standin.gateway.sessions
    for old in list(sessions)[:-1]:
        if sessions[old].socket is None:  # nobody comes back for it, and Discord lets it lapse
            del sessions[old]
    return tuple(sessions)


class Crowd:
    def __init__(self, standins, rng):
        self._standins, self._rng, self._places = standins, rng, {}
        self.log, self.chats = Log(), []
        self.answered, self.last_answer = Counter(), time.monotonic()
        self.proven_sessions = set()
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
                if (said := chat.open.popleft()).tag in trace.answers:
                    self.answered[chat.standin.name] += 1
                    self.last_answer = time.monotonic()
                    self.proven_sessions.update(said.sessions or ())

    async def say(self, chat, ending="."):
        """A group's members take turns, so that each of their messages needs its own answer."""
        tag, standin, sessions = Tag(chat.name, chat.written), chat.standin, _sessions(chat.standin)
        connected = sessions is None or any(
            s.socket is not None for s in standin.gateway.sessions.values()
        )
        said = Said(tag, time.monotonic(), sessions, connected)
        self.log.said.append(said)
        chat.written += 1
        if sessions != ():
            chat.open.append(said)
        if chat.direct:
            await standin.say(chat.number, f"{tag}{ending}")
        else:
            member, where = _MEMBERS[tag.number % 3], {"group": chat.number, "topic": chat.topic}
            await standin.say(member, f"{tag}{ending}", mention=True, **where)
        return tag

    async def chatter(self, chats, rate):
        """Some chats are far livelier than others, and half of the messages look unfinished."""
        weights = list(itertools.accumulate((rank + 1) ** -0.7 for rank in range(len(chats))))
        async for _ in ticks(rate):
            if (chat := self._rng.choices(chats, cum_weights=weights)[0]).has_room():
                await self.say(chat, self._rng.choice([".", ""]))

    async def close(self):
        """One more answered message in each chat shows its final history, and that it works."""
        last = {}
        while chats := [chat for chat in self.chats if chat not in last or chat.open]:
            for chat in chats:
                listening = _sessions(chat.standin) != ()
                if listening and (chat not in last or not chat.awaited()):
                    last[chat] = await self.say(chat)
            await asyncio.sleep(0.2)
        self.log.open_sessions = {s for one in self._standins for s in _sessions(one) or ()}


async def ticks(rate):
    """So many a second. Time that is lost to a stall is not made up for."""
    due = time.monotonic()
    while True:
        due = max(due + 1 / rate, time.monotonic() - 0.5)
        await asyncio.sleep(due - time.monotonic())
        yield
