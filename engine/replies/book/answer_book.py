"""The operator's entries: the file's, kept up to date with it, and those taught from the chat."""

import logging
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.errors import BackchatError
from engine.replies.book.entry import Entry
from engine.replies.book.index import Index
from engine.replies.book.meaning import Meanings
from engine.replies.book.reader import read_book
from engine.replies.book.vectors import QuestionVectors
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.language import Language, language_of

log = logging.getLogger(__name__)


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class AnswerBook:
    """Safe to share between threads."""

    def __init__(
        self, path: Path | None = None, home: Path | None = None, waits: bool = True
    ) -> None:
        """Vectors are kept in `home`. Unless it `waits`, many are encoded in the background."""
        self._path, self._waits, self._lock = path, waits, threading.Lock()
        self._file_vectors = QuestionVectors("answer book", home and home / "book.vectors")
        self._taught_vectors = QuestionVectors("taught answers", home and home / "taught.vectors")
        self._file: Sequence[Index] = ()
        self._helplines: list[Entry] = []
        self._taught: Sequence[Index] = ()
        self._rooms: dict[str, Index] = {}
        if path:
            self._version = _version(path)
            self._use(read_book(path))

    def set_taught(self, by_room: Mapping[str, Sequence[Entry]]) -> None:
        rooms = {room: Index(entries) for room, entries in by_room.items() if entries}
        with self._lock:
            self._rooms, self._taught = rooms, list(rooms.values())

    def update(self, meanings: Meanings) -> None:
        """Takes in any change to the file or to what was taught."""
        with self._lock:
            if self._path:
                self._reload(self._path)
            self._taught_vectors.supply(self._taught, meanings, self._waits)
            self._file_vectors.supply(self._file, meanings, self._waits)

    def layers(self, room: str = "") -> list[Index]:
        """What was taught in this room, what was taught for everywhere, and the file."""
        taught = map(self._rooms.get, dict.fromkeys((room, "")))
        return [*filter(None, taught), *self._file]

    def helpline(self, meanings: Meanings, text: str, language: Language) -> str | None:
        """The file's answer to the nearest statement of self-harm in that language."""
        entries = [entry for entry in self._helplines if language_of(entry.question) == language]
        if not entries:
            return None
        said, *read = meanings.read([text, *(entry.question for entry in entries)])
        nearness = [float(said.vector @ meaning.vector) for meaning in read]
        return entries[nearness.index(max(nearness))].answer

    def helplines(self) -> set[str]:
        return {entry.answer for entry in self._helplines}

    def _use(self, entries: Sequence[Entry]) -> None:
        self._file = [Index(entries)]
        self._helplines = [entry for entry in entries if speaks_of_self_harm(entry.question)]

    def _reload(self, path: Path) -> None:
        if (version := _version(path)) == self._version:
            return
        self._version = version
        try:
            entries = read_book(path)
        except BackchatError as error:
            log.warning("Keeping the last good answer book: %s", error)
            return
        # A file that changed while it was read is still being saved.
        if _version(path) == version:
            self._use(entries)
            log.info("Reloaded the answer book %s", path)
