"""Encodes a book's questions once: in the background if they are many, and kept on disk."""

import hashlib
import logging
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from engine.replies.book.index import Index
from engine.replies.book.meaning import Meanings

log = logging.getLogger(__name__)

AT_ONCE = 200
"""So few new questions are encoded before the next reply."""
_CHUNK = 64  # a reply waits for at most one of these
_PROGRESS_SECONDS = 5
_KEY_BYTES = 16


class QuestionVectors:
    """The file holds hashes and vectors, and no text. Losing it costs only time."""

    def __init__(self, title: str, file: Path | None) -> None:
        self._title, self._file = title, file
        self._indexes: Sequence[Index] = ()
        self._means: dict[bytes, NDArray[np.float16]] = {}
        self._saved: set[bytes] | None = None
        self._working = threading.Lock()

    def supply(self, indexes: Sequence[Index], meanings: Meanings, wait: bool) -> None:
        """Gives the indexes their vectors, unless it is the same sequence as last time."""
        if indexes is self._indexes:
            return
        self._indexes = indexes  # which also stops any work on the earlier ones
        try:
            with self._working:
                keys = {e.question: _key(meanings, e.question) for i in indexes for e in i.entries}
                if keys and self._saved is None:
                    self._load()
                self._means = {key: self._means[key] for key in self._means.keys() & keys.values()}
                if wait or len(keys) - len(self._means) <= AT_ONCE:
                    self._encode(indexes, meanings, keys)
                    return
                self._share(indexes, meanings, keys)
        except BaseException:
            self._indexes = ()
            raise
        threading.Thread(None, self._in_background, "book", (indexes, meanings, keys)).start()

    def _in_background(
        self, indexes: Sequence[Index], meanings: Meanings, keys: dict[str, bytes]
    ) -> None:
        with self._working:
            try:
                self._encode(indexes, meanings, keys)
            except Exception as error:  # also how a back end refuses work as the process ends
                log.info("Paused encoding the %s (%s)", self._title, type(error).__name__)
                if self._indexes is indexes:
                    self._indexes = ()  # so that the next message takes it up again

    def _encode(self, indexes: Sequence[Index], meanings: Meanings, keys: dict[str, bytes]) -> None:
        # By length, so that a batch has little padding.
        new = sorted((text for text, key in keys.items() if key not in self._means), key=len)
        is_long, next_line = len(new) > AT_ONCE, 0.0
        try:
            for start in range(0, len(new), _CHUNK):
                if self._indexes is not indexes or not threading.main_thread().is_alive():
                    return
                if is_long and time.monotonic() >= next_line:
                    next_line = time.monotonic() + _PROGRESS_SECONDS
                    log.info(f"Encoding the {self._title}: {start:,} of {len(new):,} questions")
                part = new[start : start + _CHUNK]
                means = meanings.means(part).astype(np.float16)
                self._means.update(zip((keys[text] for text in part), means, strict=True))
        finally:
            self._save()
        self._share(indexes, meanings, keys)
        if is_long:
            log.info(f"Encoded the {self._title}: all {len(keys):,} questions are ready")

    def _share(self, indexes: Sequence[Index], meanings: Meanings, keys: dict[str, bytes]) -> None:
        if known := [text for text, key in keys.items() if key in self._means]:
            means = np.array([self._means[keys[text]] for text in known], np.float32)
            vectors = dict(zip(known, meanings.centred(means), strict=True))
            for index in indexes:
                index.set_vectors(vectors)

    def _load(self) -> None:
        with suppress(OSError, KeyError, ValueError, safetensors.SafetensorError):
            stored = safetensors.numpy.load(self._file.read_bytes()) if self._file else {}
            self._means = dict(zip(map(bytes, stored["keys"]), stored["means"], strict=True))
        self._saved = set(self._means)

    def _save(self) -> None:
        if not self._file or self._saved in (None, set(self._means)):
            return
        keys = np.frombuffer(b"".join(self._means), np.uint8).reshape(-1, _KEY_BYTES)
        means = np.array(list(self._means.values()), np.float16)
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            # Several workers may share the folder, and none must read half a file.
            with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
                (draft := Path(folder, "draft")).touch(0o600)
                draft.write_bytes(safetensors.numpy.save({"keys": keys, "means": means}))
                draft.replace(self._file)
        except OSError as error:
            log.warning(
                "Cannot write %s (%s), so each start encodes anew", self._file, error.strerror
            )
        self._saved = set(self._means)


def _key(meanings: Meanings, question: str) -> bytes:
    text = meanings.encoder + question
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=_KEY_BYTES).digest()
