"""Claims tickets, answers them in batches off the event loop, and commits."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from engine.backends.loaded import LoadedModel
from engine.errors import CheckpointError
from engine.lifecycle import all_of, race
from engine.monitoring import metrics
from engine.monitoring.state import State
from engine.queue import policy
from engine.queue.messages import Job
from engine.queue.store.base import WORK, Store
from engine.queue.switch import ModelRef, Switchboard
from engine.replies.book.answer_book import AnswerBook
from engine.replies.responder import Request, Responder
from engine.settings import Settings
from engine.text.blocklist import Blocklist
from engine.worker.model_cache import ModelCache
from engine.worker.model_thread import ModelThread
from engine.worker.presence import Presence

_IDLE_SECONDS = 0.5  # how soon an overdue ticket, or one from another process, is noticed
_QUICK_SECONDS = 1.0  # beside a slower batch, the store's share of the time is nothing
DRAIN_SECONDS = 10.0


def _is_suspect(job: Job) -> bool:
    return job.attempt >= policy.CAUTIOUS_ATTEMPT


class Worker:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._switchboard = Switchboard(store)
        self.models = ModelCache(settings, serves=True)
        self.responder = Responder(Blocklist.load(settings.blocklist), AnswerBook(settings.answers))
        self._presence = Presence(store, settings, self.models)
        self._model = ModelThread(self.responder)
        self._set_aside: list[tuple[float, Job]] = []
        """Jobs whose writers may still be typing, and when to look at each again."""

    def state(self) -> State:
        return "stuck" if self._model.longest_wait() > self._settings.stuck_seconds else "serving"

    async def start(self, first_default: str | None = None) -> None:
        """Load and warm up the default model, so that a bad one is reported before any traffic."""
        if first_default is not None:
            finding = await self.models.probe(first_default)
            if finding.problem:
                raise CheckpointError(finding.problem)
            await self._switchboard.start_with(finding.model)
        model = await self._switchboard.default()
        try:
            await self.models.get(model)
        except CheckpointError as error:
            raise CheckpointError(
                f"{error} (`backchat models use NAME` sets the default)"
            ) from None
        await self._presence.beat()

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, then answer one last batch."""

        async def overrun() -> None:
            await stop.wait()
            await asyncio.sleep(DRAIN_SECONDS)

        try:
            await race(
                self._work(stop),
                self._presence.keep_beating(lambda: self.state() != "stuck"),
                self._presence.answer_probes(),
                self._store.keep_swept(),
                overrun(),
            )
        finally:
            self._model.close()
            await self._presence.leave()

    async def _work(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            if not (claimed := await self._claim()):
                pauses = (due - time.time() for due, _ in self._set_aside)
                await race(self._store.wait(WORK, min([_IDLE_SECONDS, *pauses])), stop.wait())
            elif self._is_rush(claimed):
                await self._rush(claimed, stop)
            else:
                await self._round(claimed, self._settings.burst_seconds)
        await self._hand_back(math.inf)
        await self._round(await self._claim(), burst_seconds=0)

    def _is_rush(self, claimed: Sequence[Job]) -> bool:
        """More is waiting, and a second batch in hand can neither fall overdue nor meet a crash."""
        quick = min(self._settings.takeover_seconds / 10, _QUICK_SECONDS)
        return (
            len(claimed) == self.models.batch_size
            and self._model.batch_seconds < quick
            and not any(map(_is_suspect, claimed))
        )

    async def _rush(self, claimed: Sequence[Job], stop: asyncio.Event) -> None:
        """Two batches take turns, so that the model works on one while the store has the other."""
        pause = self._settings.burst_seconds
        last: list[Sequence[Job]] = []

        async def take_turns(batch: Sequence[Job]) -> None:
            while self._is_rush(batch):
                await self._round(batch, pause)
                if last or stop.is_set():
                    return
                batch = await self._claim()
            last.append(batch)

        async def follow() -> None:
            await take_turns(await self._claim())

        await all_of(take_turns(claimed), follow())
        for batch in last:
            await self._round(batch, pause)

    async def _claim(self) -> list[Job]:
        await self._hand_back(time.time())
        return await self._store.claim(self.models.batch_size)

    async def _hand_back(self, until: float) -> None:
        if ripe := [job for due, job in self._set_aside if due <= until]:
            self._set_aside = [(due, job) for due, job in self._set_aside if due > until]
            await self._store.reissue(ripe)

    async def _round(self, claimed: Sequence[Job], burst_seconds: float) -> None:
        now, silence = time.time(), self._settings.silence_hours * 3600
        since, jobs = now - self._store.limits.history_seconds, []
        for job in claimed:
            if pause := policy.patience(job, now, burst_seconds):
                self._set_aside.append((now + pause, job))
            else:
                jobs.append(replace(job, history=policy.remembered(job, since, silence)))
        await self._handle([job for job in jobs if not _is_suspect(job)])
        for job in filter(_is_suspect, jobs):
            await self._handle([job])

    async def _handle(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        by_model: dict[ModelRef, list[Job]] = defaultdict(list)
        models = await self._switchboard.serving([job.chat for job in jobs])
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

    async def _answer(self, loaded: LoadedModel, jobs: Sequence[Job]) -> None:
        options = self._settings.options
        requests = [
            Request(
                policy.turns(job),
                options,
                burst=policy.question(job),
                avoid=[e.reply for e in job.history],
            )
            for job in jobs
        ]
        texts = await self._model.answer(loaded, requests)
        now, latency = time.time(), metrics.ANSWER_LATENCY.labels(loaded.name)
        for job in jobs:
            latency.observe(max(now - job.messages[0].at, 0))
        await self._store.commit(
            [
                policy.answered(job, text, now) if text else policy.failed(job, now)
                for job, text in zip(jobs, texts, strict=True)
            ]
        )
