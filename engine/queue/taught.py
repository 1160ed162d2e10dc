"""The answers that admins have taught from the chat, kept in the store. Free of torch."""

from collections.abc import Iterable
from typing import Literal

from engine.queue.messages import Record
from engine.queue.store.base import Store
from engine.text.language import fold

EVERYWHERE = ""
# A question is as long as a book file allows, so that it can be exported.
MOST_ANSWERS, LONGEST_QUESTION, LONGEST_ANSWER = 2000, 300, 4000
_TAUGHT = "taught"
Result = Literal["added", "replaced", "empty", "too_long", "full"]


class Taught(Record):
    question: str
    answer: str
    room: str = EVERYWHERE
    """The one group in which it holds."""


def question_key(question: str) -> str:
    """Case, width, spacing, and the marks around it do not make another question."""
    return fold(question).strip(' .?!。•"“”「」')


def _key(question: str, room: str) -> str:
    return f"{room} {question_key(question)}"


def holding_in(taught: Iterable[Taught], room: str) -> list[Taught]:
    """A room's own answer replaces the one for everywhere."""
    found = sorted((t for t in taught if t.room in (EVERYWHERE, room)), key=lambda t: t.room)
    return list({question_key(each.question): each for each in found}.values())


class TaughtAnswers:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def version(self) -> str:
        """Cheap, and different after every change. Read it before `read`, to miss none."""
        return (await self._store.versions()).get(_TAUGHT, "")

    async def read(self) -> list[Taught]:
        """Those of every room, in a stable order."""
        stored = await self._store.read(_TAUGHT)
        return Taught.read_all(stored[key] for key in sorted(stored))

    async def teach(self, question: str, answer: str, room: str = EVERYWHERE) -> Result:
        """Nothing changes unless the result is `added` or `replaced`."""
        question, answer = question.strip(), answer.strip()
        if not (question_key(question) and answer):
            return "empty"
        if len(question) > LONGEST_QUESTION or len(answer) > LONGEST_ANSWER:
            return "too_long"
        key, stored = _key(question, room), await self._store.read(_TAUGHT)
        if key not in stored and len(stored) >= MOST_ANSWERS:
            return "full"
        await self.add(Taught(question=question, answer=answer, room=room))
        return "replaced" if key in stored else "added"

    async def add(self, taught: Taught) -> None:
        """Without the checks, for a copy of another store's."""
        await self._store.put(_TAUGHT, _key(taught.question, taught.room), taught.model_dump_json())

    async def unteach(self, question: str, room: str = EVERYWHERE) -> bool:
        """Whether it had been taught, for just this room or for everywhere."""
        key = _key(question, room)
        found = await self._store.get(_TAUGHT, key)
        return found is not None and await self._store.swap(_TAUGHT, key, found, None)

    async def clear(self, room: str) -> None:
        for taught in await self.read():
            if taught.room == room:
                await self.unteach(taught.question, room)

    async def move(self, old: str, new: str) -> None:
        """A group has a new id. Safe to repeat."""
        for taught in await self.read():
            if taught.room == old:
                moved = taught.model_copy(update={"room": new}).model_dump_json()
                await self._store.swap(_TAUGHT, _key(taught.question, new), None, moved)
                await self.unteach(taught.question, old)
