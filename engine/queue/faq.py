"""The questions of the workers' book, kept in the store for bots on hosts that have no book."""

from engine.queue.messages import Record
from engine.queue.store.base import Store

_TABLE = "faq"


class _Questions(Record):
    questions: list[str]


class BookQuestions:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def publish(self, questions: list[str]) -> None:
        stored = _Questions(questions=questions).model_dump_json()
        await self._store.put(_TABLE, "questions", stored)
        await self._store.put(_TABLE, "published", "yes")

    async def are_published(self) -> bool:
        """Cheap, however many there are. False after Redis has lost its data."""
        return await self._store.get(_TABLE, "published") is not None

    async def read(self) -> list[str]:
        stored = await self._store.get(_TABLE, "questions")
        found = _Questions.read(stored) if stored else None
        return found.questions if found else []
