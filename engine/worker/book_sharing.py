"""Brings the taught answers to a worker, and its book's questions to the bots."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from engine.errors import BackchatError
from engine.queue.faq import BookQuestions
from engine.queue.store.base import Store
from engine.queue.taught import Taught, TaughtAnswers
from engine.replies.book.entry import Entry
from engine.replies.book.reader import read_book
from engine.replies.responder import Responder
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.language import language_of, words

_POLL_SECONDS = 1.0
_BARE_WORDS = 3  # "Yes, of course" may answer many different questions


def entries_by_room(taught: Iterable[Taught]) -> dict[str, list[Entry]]:
    """As `Responder.set_taught` takes them."""
    by_room = defaultdict(list)
    for each in taught:
        by_room[each.room].append(Entry(each.question, each.answer))
    return dict(by_room)


async def taught_by_room(store: Store) -> dict[str, list[Entry]]:
    return entries_by_room(await TaughtAnswers(store).read())


def _listed_questions(path: Path | None) -> list[str]:
    """Each answer's first phrasing in each language. A helpline's is no question to suggest."""
    first: dict[object, str] = {}
    for entry in read_book(path) if path else ():
        is_bare = len(words(entry.answer[:100])) <= _BARE_WORDS
        first.setdefault(
            entry if is_bare else (entry.answer, language_of(entry.question)), entry.question
        )
    return [question for question in first.values() if not speaks_of_self_harm(question)]


class BookSharing:
    def __init__(self, store: Store, responder: Responder, path: Path | None) -> None:
        self._store, self._responder, self._path = store, responder, path
        self._taught_version, self._updating = "", asyncio.Lock()
        self._file_version: object = "unread"
        self._questions: list[str] = []

    async def update_taught(self) -> None:
        """One small read, unless something has been taught since."""
        async with self._updating:
            if (version := await TaughtAnswers(self._store).version()) != self._taught_version:
                by_room = await taught_by_room(self._store)
                await asyncio.to_thread(self._responder.set_taught, by_room)
                self._taught_version = version

    async def publish_questions(self) -> None:
        shared, before = BookQuestions(self._store), self._questions
        is_first = self._file_version == "unread"
        with suppress(OSError, BackchatError):  # the book reports it, and the last good one stays
            stat = self._path and self._path.stat()
            version = stat and (stat.st_ino, stat.st_size, stat.st_ctime_ns)
            if version != self._file_version:
                self._file_version = version
                self._questions = await asyncio.to_thread(_listed_questions, self._path)
        if is_first or self._questions != before or not await shared.are_published():
            await shared.publish(self._questions)

    async def keep_up(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.update_taught()
            await self.publish_questions()
