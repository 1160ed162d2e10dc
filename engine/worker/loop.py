"""Claims tickets, answers them in batches off the event loop, and commits."""

import asyncio
import logging
import math
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from engine.backends.loaded import LoadedModel
from engine.errors import CheckpointError
from engine.lifecycle import PartState, race
from engine.monitoring import metrics
from engine.queue import policy
from engine.queue.messages import ChatJob
from engine.queue.store.base import WORK, Store
from engine.queue.switch import ModelRef, ModelSelector
from engine.replies.book.answer_book import AnswerBook
from engine.replies.responder import Answer, Request, Responder
from engine.settings import Settings
from engine.text.blocklist import Blocklist
from engine.worker.model_cache import ModelCache
from engine.worker.presence import Presence

_IDLE_SECONDS = 0.5  # how soon an overdue ticket, or one from another process, is noticed
DRAIN_SECONDS = 10.0
log = logging.getLogger(__name__)


def _is_suspect(job: ChatJob) -> bool:
    """Whether it may have crashed earlier workers, and so is answered alone."""
    return job.attempt >= policy.SOLO_ATTEMPT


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

    def _timed(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer | None]:
        started = time.monotonic()
        answers = self._respond(loaded, requests)
        metrics.BATCH_SIZE.labels(loaded.name).observe(len(requests))
        metrics.BATCH_SECONDS.labels(loaded.name).observe(time.monotonic() - started)
        return answers

    def _respond(self, loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer | None]:
        """A batch that fails is halved, which cures a lack of memory and isolates a bad message."""
        try:
            return [*self._responder.respond(loaded, requests)]
        except Exception as error:
            if len(requests) == 1:
                # Without the error's text, which may quote the user's message.
                trace = "".join(traceback.format_tb(error.__traceback__))
                log.error("%s raised %s\n%s", loaded.name, type(error).__name__, trace)
                metrics.MODEL_ERRORS.labels(loaded.name).inc()
                return [None]
        halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return [answer for half in halves for answer in self._respond(loaded, half)]


class Worker:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._selector = ModelSelector(store)
        self.models = ModelCache(settings, serves=True)
        self.responder = Responder(Blocklist.load(settings.blocklist), AnswerBook(settings.answers))
        self._presence = Presence(store, settings, self.models)
        self._model = ModelThread(self.responder)
        self._deferred: list[tuple[float, ChatJob]] = []
        """Jobs whose authors may still be typing, each with the time to look at it again."""

    def state(self) -> PartState:
        return "stuck" if self._model.longest_wait() > self._settings.stuck_seconds else "serving"

    async def start(self, first_default: str | None = None) -> None:
        """Load and warm up the default model, so that a bad one is reported before any traffic."""
        if first_default is not None:
            finding = await self.models.probe(first_default)
            if finding.problem:
                raise CheckpointError(finding.problem)
            await self._selector.start_with(finding.model)
        model = await self._selector.default()
        try:
            await self.models.get(model)
        except CheckpointError as error:
            raise CheckpointError(
                f"{error} (`backchat models use NAME` sets the default)"
            ) from None
        await self._presence.beat()

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, then answer one last batch."""

        async def drain_timeout() -> None:
            await stop.wait()
            await asyncio.sleep(DRAIN_SECONDS)

        try:
            await race(
                self._work(stop),
                self._presence.keep_beating(lambda: self.state() != "stuck"),
                self._presence.answer_probes(),
                self._store.sweep_periodically(),
                drain_timeout(),
            )
        finally:
            self._model.close()
            await self._presence.leave()

    async def _work(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            if not (claimed := await self._claim()):
                pauses = (due - time.time() for due, _ in self._deferred)
                await race(self._store.wait(WORK, min([_IDLE_SECONDS, *pauses])), stop.wait())
            else:
                await self._process(claimed, self._settings.burst_seconds)
        await self._reissue_deferred(math.inf)
        await self._process(await self._claim(), burst_seconds=0)

    async def _claim(self) -> list[ChatJob]:
        await self._reissue_deferred(time.time())
        return await self._store.claim(self.models.batch_size)

    async def _reissue_deferred(self, until: float) -> None:
        if ready := [job for due, job in self._deferred if due <= until]:
            self._deferred = [(due, job) for due, job in self._deferred if due > until]
            await self._store.reissue(ready)

    async def _process(self, claimed: Sequence[ChatJob], burst_seconds: float) -> None:
        now, silence = time.time(), self._settings.silence_hours * 3600
        since, jobs = now - self._store.limits.history_seconds, []
        for job in claimed:
            if pause := policy.burst_wait(job, now, burst_seconds):
                self._deferred.append((now + pause, job))
            else:
                jobs.append(replace(job, history=policy.recent_history(job, since, silence)))
        await self._answer_by_model([job for job in jobs if not _is_suspect(job)])
        for job in filter(_is_suspect, jobs):
            await self._answer_by_model([job])

    async def _answer_by_model(self, jobs: Sequence[ChatJob]) -> None:
        if not jobs:
            return
        by_model: dict[ModelRef, list[ChatJob]] = defaultdict(list)
        models = await self._selector.serving([job.chat for job in jobs])
        ended, now = [], time.time()
        for job, model in zip(jobs, models, strict=True):
            if commit := policy.given_up(job, now, self._settings.deadline_seconds):
                ended.append(commit)
            else:
                by_model[model].append(job)
        if ended:
            await self._store.commit(ended)
        for model, batch in by_model.items():
            with self._model.awaited():
                loaded = await self.models.get_or_starter(model)
            await self._answer(loaded, batch)

    async def _answer(self, loaded: LoadedModel, jobs: Sequence[ChatJob]) -> None:
        options, deadline = self._settings.options, self._settings.deadline_seconds
        requests = [
            Request(
                policy.turns(job),
                options,
                burst=policy.question(job),
                avoid=[e.reply for e in job.history],
                own_turns=policy.turns(job, own=True),
                late=policy.is_late(job, time.time(), deadline),
            )
            for job in jobs
        ]
        answers = await self._model.answer(loaded, requests)
        now, latency = time.time(), metrics.ANSWER_LATENCY.labels(loaded.name)
        for job in jobs:
            latency.observe(max(now - job.messages[0].at, 0))
        await self._store.commit(
            [
                policy.answered(job, answer.text, now, answer.source, answer.missed)
                if answer and answer.text
                else policy.unanswered(job, now, deadline)
                for job, answer in zip(jobs, answers, strict=True)
            ]
        )
