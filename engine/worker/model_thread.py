"""Runs the model off the event loop, times it, and notices when it does not come back."""

import asyncio
import logging
import math
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from engine.backends.loaded import LoadedModel
from engine.monitoring import metrics
from engine.replies.responder import Request, Responder

log = logging.getLogger(__name__)


class ModelThread:
    def __init__(self, responder: Responder) -> None:
        self._responder, self._thread = responder, ThreadPoolExecutor(1, "model")
        self._awaited_since: list[float] = []
        self.batch_seconds = math.inf
        """How long the last batch took."""

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def longest_wait(self) -> float:
        """Safe to ask from any thread."""
        return max((time.monotonic() - since for since in self._awaited_since.copy()), default=0)

    @contextmanager
    def awaited(self) -> Iterator[None]:
        self._awaited_since.append(since := time.monotonic())
        try:
            yield
        finally:
            self._awaited_since.remove(since)

    async def answer(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[str | None]:
        """None for a request on which the model fails."""
        with self.awaited():
            return await asyncio.wrap_future(self._thread.submit(self._timed, loaded, requests))

    def _timed(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[str | None]:
        started = time.monotonic()
        texts = self._respond(loaded, requests)
        self.batch_seconds = time.monotonic() - started
        metrics.BATCH_SIZE.labels(loaded.name).observe(len(requests))
        metrics.BATCH_SECONDS.labels(loaded.name).observe(self.batch_seconds)
        return texts

    def _respond(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[str | None]:
        """A batch that fails is halved, which cures a lack of memory and isolates a bad message."""
        try:
            return [answer.text for answer in self._responder.respond(loaded, requests)]
        except Exception as error:
            if len(requests) == 1:
                # Without the error's own words, which may quote the message.
                trace = "".join(traceback.format_tb(error.__traceback__))
                log.error("%s raised %s\n%s", loaded.name, type(error).__name__, trace)
                metrics.MODEL_ERRORS.labels(loaded.name).inc()
                return [None]
        half = len(requests) // 2
        return self._respond(loaded, requests[:half]) + self._respond(loaded, requests[half:])
