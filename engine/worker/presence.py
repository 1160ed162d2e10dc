"""A worker's heartbeat, and its answers when another process asks it to try a checkpoint."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress

from engine.checkpoints.runs import running
from engine.queue.store.base import Store
from engine.queue.switch import PROBE_RESULTS, PROBE_SECONDS, PROBES, WORKERS, Heartbeat
from engine.settings import Settings
from engine.worker.model_cache import ModelCache

_PROBE_POLL_SECONDS = 0.2


class Presence:
    def __init__(self, store: Store, settings: Settings, models: ModelCache) -> None:
        self._store, self._settings, self._models = store, settings, models
        self._id = uuid.uuid4().hex

    async def beat(self) -> None:
        names = await asyncio.to_thread(self._models.catalog.names)
        runs = await asyncio.to_thread(running, self._settings.home)
        listings = await asyncio.to_thread(self._models.listings, names)
        beat = Heartbeat(
            device=self._models.device, checkpoints=names, listings=listings, training=tuple(runs)
        )
        seconds = self._settings.takeover_seconds
        await self._store.put(WORKERS, self._id, beat.model_dump_json(), seconds)

    async def keep_beating(self, is_able: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(min(1.0, self._settings.takeover_seconds / 5))
            if is_able():
                await self.beat()

    async def answer_probes(self) -> None:
        answered: set[str] = set()
        while True:
            probes = await self._store.read(PROBES)
            for probe in probes.keys() - answered:
                result = (await self._models.probe(probes[probe])).model_dump_json()
                await self._store.put(PROBE_RESULTS, f"{probe} {self._id}", result, PROBE_SECONDS)
            answered = set(probes)
            await asyncio.sleep(_PROBE_POLL_SECONDS)

    async def leave(self) -> None:
        with suppress(TimeoutError):  # if the store is down, the heartbeat expires by itself
            await asyncio.wait_for(self._store.put(WORKERS, self._id, None), 1)
