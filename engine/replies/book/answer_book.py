"""The operator's book, kept up to date with its file, over the shipped one."""

import logging
import re
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from engine.errors import BackchatError
from engine.replies.book.entry import Entry
from engine.replies.book.index import Index
from engine.replies.book.reader import read_book
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.language import Language, language_of

log = logging.getLogger(__name__)

_SHIPPED = Path(__file__).with_name("shipped.yaml")
_SENTENCE = re.compile(r"[^.!?\n。！？]+")
_MOST_SENTENCES = 3


class _Layer:
    """One version of one file."""

    def __init__(self, path: Path) -> None:
        self._entries = read_book(path)
        self.index = Index(self._entries)

    @cached_property
    def helplines(self) -> list[Entry]:
        return [entry for entry in self._entries if speaks_of_self_harm(entry.question)]

    def helpline(self, text: str, language: Language) -> str | None:
        entries = [entry for entry in self.helplines if language_of(entry.question) == language]
        answers = list(dict.fromkeys(entry.answer for entry in entries))
        if len(answers) > 1 and (nearest := self.index.similar(text)) in answers:
            return nearest
        return answers[0] if answers else None


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class AnswerBook:
    """Exact answers to close paraphrases of known questions. Safe to share between threads."""

    def __init__(self, path: Path | None = None) -> None:
        self._shipped = _Layer(_SHIPPED)
        self._path = path
        self._reloading = threading.Lock()
        self._version = _version(path) if path else None
        self._own = _Layer(path) if path else None
        self._taught: dict[str, Index] = {}

    def set_taught(self, by_room: Mapping[str, Sequence[Entry]]) -> None:
        self._taught = {room: Index(entries) for room, entries in by_room.items()}

    def answer(self, text: str, room: str = "", only_own: bool = False) -> str | None:
        for index in filter(None, map(self._taught.get, (room, ""))):
            if found := index.exact(text) or index.similar(text):
                return found
        own = self._current()
        if own and (found := own.index.exact(text) or own.index.similar(text)):
            return found
        return None if only_own else self._about_the_bot(text, own)

    def exact(self, text: str) -> str | None:
        """The operator's answer to this very question."""
        own = self._current()
        return own.index.exact(text) if own else None

    def helpline(self, text: str, language: Language) -> str | None:
        """The operator's answer to a statement of self-harm in that language."""
        own = self._current()
        return own.helpline(text, language) if own else None

    def helplines(self) -> set[str]:
        own = self._current()
        return {entry.answer for entry in own.helplines} if own else set()

    def _about_the_bot(self, text: str, own: _Layer | None) -> str | None:
        """Tries the last sentences too: "That was odd. Are you a bot?" must get the truth."""
        index = self._shipped.index
        for part in dict.fromkeys([text, *_SENTENCE.findall(text)[-_MOST_SENTENCES:]]):
            if found := index.exact(part) or index.similar(part, loosely=False):
                return (own and (own.index.exact(part) or own.index.similar(part))) or found
        return None

    def _current(self) -> _Layer | None:
        if self._path is None:
            return None
        with self._reloading:
            if (version := _version(self._path)) != self._version:
                self._version = version
                try:
                    layer = _Layer(self._path)
                except BackchatError as error:
                    log.warning("Keeping the last good answer book: %s", error)
                else:
                    # A file that changed while it was read is still being saved.
                    if _version(self._path) == version:
                        self._own = layer
                        log.info("Reloaded the answer book %s", self._path)
            return self._own
