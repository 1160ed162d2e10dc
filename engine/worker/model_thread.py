"""The thread on which a worker's model runs."""

import asyncio
import logging
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from engine.backends.loaded import LoadedModel
from engine.monitoring import metrics
from engine.replies.responder import Answer, Request, Responder
from engine.worker.calls import finished

_TRIALS = [Request(["My neighbour painted a boat."]), Request(["邻居把小船漆成了蓝色。"])]
"""Unlike any book's questions, so that they reach the model."""
log = logging.getLogger(__name__)


class ModelThread:
    """Runs the responder off the event loop, and tracks how long callers have waited for it."""

    def __init__(self, responder: Responder) -> None:
        self._responder, self._thread = responder, ThreadPoolExecutor(1, "model")
        self._awaited_since: list[float] = []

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

    async def answer(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer | None]:
        """None for a request on which the model fails."""
        with self.awaited():
            return await asyncio.wrap_future(self._thread.submit(self._timed, loaded, requests))

    async def works(self, loaded: LoadedModel) -> bool:
        """Tells a model that fails on everything from a message on which any would."""
        with self.awaited():
            trial = self._thread.submit(self._responder.respond, loaded, _TRIALS)
            (result,) = await asyncio.gather(asyncio.wrap_future(trial), return_exceptions=True)
        return not isinstance(result, BaseException)

    def _timed(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer | None]:
        started = time.monotonic()
        answers = self._respond(loaded, requests)
        metrics.BATCH_SIZE.labels(loaded.name).observe(len(requests))
        metrics.BATCH_SECONDS.labels(loaded.name).observe(time.monotonic() - started)
        return answers

    def _respond(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer | None]:
        """A batch that fails is halved, which cures a lack of memory and isolates a bad message."""
        try:
            answers = zip(requests, self._responder.respond(loaded, requests), strict=True)
            return [finished(self._responder, loaded, *each) for each in answers]
        except Exception as error:
            if len(requests) == 1:
                # Without the error's text, which may quote the user's message.
                trace = "".join(traceback.format_tb(error.__traceback__))
                log.error("%s raised %s\n%s", loaded.name, type(error).__name__, trace)
                metrics.MODEL_ERRORS.labels(loaded.name).inc()
                return [None]
        halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return [answer for half in halves for answer in self._respond(loaded, half)]
