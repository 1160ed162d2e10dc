"""Claims tickets, answers them in batches off the event loop, and commits."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence

from engine.backends.hardware import return_freed_memory
from engine.backends.loaded import LoadedModel
from engine.errors import BackchatError, CheckpointError
from engine.lifecycle import BROKEN, PartState, race
from engine.monitoring import metrics
from engine.queue import policy
from engine.queue.calls import call_in
from engine.queue.messages import ChatJob, ChatKey
from engine.queue.store.base import WORK, Store
from engine.queue.switch import ModelRef, ModelSelector
from engine.replies.responder import Answer, Responder
from engine.settings import Settings
from engine.worker.book_sharing import BookSharing
from engine.worker.model_cache import ModelCache
from engine.worker.model_thread import ModelThread
from engine.worker.presence import Presence
from engine.worker.requests import commit_for, request_for

_IDLE_SECONDS = 0.5  # how soon an overdue ticket, or one from another process, is noticed
DRAIN_SECONDS = 10.0
_FAILING_CHATS = 3  # one person can send a bad message again and again
_MANY_JOBS = 4  # fewer free too little memory to be worth returning
log = logging.getLogger(__name__)


def _is_suspect(job: ChatJob) -> bool:
    """Whether it may have crashed earlier workers, and so is answered alone."""
    return job.attempt >= policy.SOLO_ATTEMPT


class Worker:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._selector = ModelSelector(store)
        self.models = ModelCache(settings, serves=True)
        self.responder = Responder.of(settings, waits=False)
        self._book_sharing = BookSharing(store, self.responder, settings.answers)
        self._presence = Presence(store, settings, self.models)
        self._model = ModelThread(self.responder)
        self._deferred: list[tuple[float, ChatJob]] = []
        """Jobs whose authors may still be typing, each with the time to look at it again."""
        self._failing, self._degraded_at = False, -math.inf
        self._failed_chats: set[ChatKey] = set()
        """Since the last answer."""

    def state(self) -> PartState:
        if self._model.longest_wait() > self._settings.stuck_seconds:
            return "stuck"
        if self._failing:
            return "failing"
        lately = time.monotonic() - self._degraded_at < self._settings.stuck_seconds
        return "degraded" if lately else "serving"

    async def start(self, first_default: str | None = None) -> None:
        """Load and warm up the default model, so that a bad one is reported before any traffic."""
        if first_default is not None:
            finding = await self.models.probe(first_default)
            if finding.problem:
                raise CheckpointError(finding.problem)
            await self._selector.start_with(finding.model)
        model = await self._selector.default()
        try:
            loaded = await self.models.get(model)
        except CheckpointError as error:
            raise CheckpointError(
                f"{error} (`backchat models use NAME` sets the default)"
            ) from None
        await self._book_sharing.update_taught()
        await asyncio.to_thread(self.responder.update_book, loaded)
        await self._book_sharing.publish_questions()
        await self._presence.beat()

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, then answer one last batch."""

        async def drain_timeout() -> None:
            await stop.wait()
            await asyncio.sleep(DRAIN_SECONDS)

        try:
            await race(
                self._work(stop),
                self._presence.keep_beating(lambda: self.state() not in BROKEN),
                self._presence.answer_probes(),
                self._book_sharing.keep_up(),
                self._store.sweep_periodically(),
                drain_timeout(),
            )
        finally:
            self._model.close()
            await self._presence.leave()

    async def _work(self, stop: asyncio.Event) -> None:
        since_rest = 0
        while not stop.is_set():
            if self._failing:
                await race(self._await_recovery(), stop.wait())
            elif not (claimed := await self._claim()):
                if since_rest >= _MANY_JOBS:
                    return_freed_memory()
                since_rest = 0
                pauses = (due - time.time() for due, _ in self._deferred)
                await race(self._store.wait(WORK, min([_IDLE_SECONDS, *pauses])), stop.wait())
            else:
                await self._process(claimed, self._settings.burst_seconds)
                since_rest += len(claimed)
        await self._reissue_deferred(math.inf)
        await self._process(await self._claim(), burst_seconds=0)

    async def _starter_works(self) -> bool:
        return await self._model.works(await self.models.get(ModelRef(), request_waits=True))

    async def _await_recovery(self) -> None:
        """Claims nothing meanwhile. Some faults, such as a GPU's, end only with the process."""
        log.error("No model can answer; leaving the chats to other workers")
        await self._reissue_deferred(math.inf)
        deadline = time.monotonic() + self._settings.stuck_seconds
        while not await self._starter_works():
            if time.monotonic() > deadline:
                raise BackchatError(
                    "No model can answer any message; see the errors above, and start again"
                )
            await asyncio.sleep(_IDLE_SECONDS)
        self._failing = False
        log.info("The model answers again")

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
                jobs.append(policy.with_recent_history(job, since, silence))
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
                call = call_in(job)
                by_model[call.model if call and call.model else model].append(job)
        if ended:
            await self._store.commit(ended)
        for model, batch in by_model.items():
            with self._model.awaited():
                loaded = await self.models.get_or_starter(model)
            if loaded.name != model.name:
                self._degraded_at = time.monotonic()
            await self._answer(model, loaded, batch)

    async def _answer(self, model: ModelRef, loaded: LoadedModel, jobs: Sequence[ChatJob]) -> None:
        await self._book_sharing.update_taught()
        requests = [request_for(job, self._settings) for job in jobs]
        answers = await self._model.answer(loaded, requests)
        results = list(zip(jobs, answers, strict=True))
        if None in answers and not await self._model.works(loaded):
            # The messages are not at fault, so they get no apology, but another model or worker.
            if await self._starter_works():
                self.models.set_aside(model, f"Checkpoint {loaded.name!r} fails on every message")
            else:
                self._failing = True
            await self._store.reissue([job for job, answer in results if not answer])
            results = [(job, answer) for job, answer in results if answer]
        self._note_failures(results)
        now, latency = time.time(), metrics.ANSWER_LATENCY.labels(loaded.name)
        for job, _ in results:
            latency.observe(max(now - job.messages[0].at, 0))
        deadline = self._settings.deadline_seconds
        await self._store.commit([commit_for(*result, now, deadline) for result in results])

    def _note_failures(self, results: Sequence[tuple[ChatJob, Answer | None]]) -> None:
        """For a model that passes its trials and yet fails on what people say."""
        self._failed_chats.update(job.chat for job, _ in results)
        if any(answer for _, answer in results):
            self._failed_chats.clear()
        elif len(self._failed_chats) >= _FAILING_CHATS:
            self._failed_chats.clear()
            self._degraded_at = time.monotonic()
