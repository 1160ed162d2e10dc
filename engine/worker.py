"""Claims tickets, answers them in batches off the event loop, and commits."""

import asyncio
import logging
import math
import random
import time
import traceback
import uuid
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from engine import policy
from engine.answers.book import AnswerBook
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.runs import running
from engine.device import pick_device
from engine.errors import CheckpointError
from engine.lifecycle import race
from engine.messages import Job
from engine.responder import Request, Responder
from engine.settings import Settings
from engine.shelf import Shelf
from engine.store.base import WORK, Store
from engine.switch import FINDINGS, PROBE_SECONDS, PROBES, WORKERS, Heartbeat, ModelRef, Switchboard
from engine.text.blocklist import Blocklist

_IDLE_SECONDS = 0.5  # how soon an overdue ticket, or one from another process, is noticed
_PROBE_POLL_SECONDS = 0.2
_DRAIN_SECONDS = 10.0
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._id = uuid.uuid4().hex
        self._switchboard = Switchboard(store)
        self.shelf = Shelf(Catalog(settings.models), pick_device(settings.device))
        self.responder = Responder(Blocklist.load(settings.blocklist), AnswerBook(settings.answers))
        self._thread = ThreadPoolExecutor(1, "model")
        self._set_aside: list[tuple[float, Job]] = []
        """Jobs whose writers may still be typing, and when to look at each again."""

    async def start(self, first_default: str | None = None) -> None:
        """Load and warm up the default model, so that a bad one is reported before any traffic."""
        if first_default is not None:
            finding = await self.shelf.probe(first_default)
            if finding.problem:
                raise CheckpointError(finding.problem)
            await self._switchboard.start_with(finding.model)
        model = await self._switchboard.default()
        try:
            await self.shelf.get(model)
        except CheckpointError as error:
            raise CheckpointError(
                f"{error} (`backchat models use NAME` sets the default)"
            ) from None
        await self._beat()

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, then answer one last batch."""

        async def overrun() -> None:
            await stop.wait()
            await asyncio.sleep(_DRAIN_SECONDS)

        try:
            await race(
                self._work(stop),
                self._keep_beating(),
                self._answer_probes(),
                self._store.keep_swept(),
                overrun(),
            )
        finally:
            self._thread.shutdown(wait=False)
            with suppress(TimeoutError):  # with the store away, the heartbeat simply runs out
                await asyncio.wait_for(self._store.put(WORKERS, self._id, None), 1)

    async def _work(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await self._hand_back(time.time())
            if not await self._round(self._settings.burst_seconds):
                pauses = (due - time.time() for due, _ in self._set_aside)
                await race(self._store.wait(WORK, min([_IDLE_SECONDS, *pauses])), stop.wait())
        await self._hand_back(math.inf)
        await self._round(burst_seconds=0)

    async def _hand_back(self, until: float) -> None:
        if ripe := [job for due, job in self._set_aside if due <= until]:
            self._set_aside = [(due, job) for due, job in self._set_aside if due > until]
            await self._store.reissue(ripe)

    async def _round(self, burst_seconds: float) -> bool:
        """Claim a batch and deal with it. False if there was none."""
        claimed = await self._store.claim(self._settings.batch_size)
        now, silence = time.time(), self._settings.silence_hours * 3600
        since, jobs = now - self._store.limits.history_seconds, []
        for job in claimed:
            if pause := policy.patience(job, now, burst_seconds):
                self._set_aside.append((now + pause, job))
            else:
                jobs.append(replace(job, history=policy.remembered(job, since, silence)))
        await self._handle([job for job in jobs if job.attempt < policy.CAUTIOUS_ATTEMPT])
        suspects = [job for job in jobs if job.attempt >= policy.CAUTIOUS_ATTEMPT]
        # In a new order each time, so that the culprit does not always stand before the same.
        for job in random.sample(suspects, len(suspects)):
            await self._handle([job])
        return bool(claimed)

    async def _handle(self, jobs: Sequence[Job]) -> None:
        by_model: dict[ModelRef, list[Job]] = defaultdict(list)
        models = await self._switchboard.serving([job.chat for job in jobs])
        for job, model in zip(jobs, models, strict=True):
            if commit := policy.given_up(job, time.time(), self._settings.deadline_seconds):
                await self._store.commit([commit])
            else:
                by_model[model].append(job)
        for model, batch in by_model.items():
            await self._answer(await self.shelf.get_or_starter(model), batch)

    async def _answer(self, checkpoint: Checkpoint, jobs: Sequence[Job]) -> None:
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
        loop = asyncio.get_running_loop()
        texts = await loop.run_in_executor(self._thread, self._respond, checkpoint, requests)
        now = time.time()
        await self._store.commit(
            [
                policy.answered(job, text, now) if text else policy.failed(job, now)
                for job, text in zip(jobs, texts, strict=True)
            ]
        )

    def _respond(self, checkpoint: Checkpoint, requests: Sequence[Request]) -> list[str | None]:
        """A batch that fails is halved, which cures a lack of memory and isolates a bad message."""
        try:
            return [answer.text for answer in self.responder.respond(checkpoint, requests)]
        except Exception as error:
            if len(requests) == 1:
                # Without the error's own words, which may quote the message.
                trace = "".join(traceback.format_tb(error.__traceback__))
                log.error("%s raised %s\n%s", checkpoint.name, type(error).__name__, trace)
                return [None]
        half = len(requests) // 2
        return self._respond(checkpoint, requests[:half]) + self._respond(
            checkpoint, requests[half:]
        )

    async def _beat(self) -> None:
        names = await asyncio.to_thread(self.shelf.catalog.names)
        runs = await asyncio.to_thread(running, self._settings.home)
        beat = Heartbeat(device=str(self.shelf.device), checkpoints=names, training=tuple(runs))
        seconds = self._settings.takeover_seconds
        await self._store.put(WORKERS, self._id, beat.model_dump_json(), seconds)

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(min(1.0, self._settings.takeover_seconds / 5))
            await self._beat()

    async def _answer_probes(self) -> None:
        answered: set[str] = set()
        while True:
            probes = await self._store.read(PROBES)
            for probe in probes.keys() - answered:
                finding = (await self.shelf.probe(probes[probe])).model_dump_json()
                await self._store.put(FINDINGS, f"{probe} {self._id}", finding, PROBE_SECONDS)
            answered = set(probes)
            await asyncio.sleep(_PROBE_POLL_SECONDS)
