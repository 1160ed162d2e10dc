"""Carries events to the store, in order and in batches, and then saves how far they reach."""

import asyncio
import time
from contextlib import suppress

from bots.discord.progress import Progress
from bots.platform import Event, Receiver

CAPACITY = 10_000
_BATCH = 200
SAVE_SECONDS = 0.5
"""What was stored since the last save is read again after a crash, and recognised."""
FLUSH_SECONDS = 1.5  # `race` cancels again after two


class Inbox:
    def __init__(self, receive: Receiver, progress: Progress) -> None:
        self._receive, self._progress = receive, progress
        self._waiting: list[Event] = []
        self._added, self._stored = asyncio.Event(), asyncio.Event()

    def add(self, event: Event) -> None:
        self._waiting.append(event)
        self._added.set()

    async def wait_for_space(self) -> None:
        """The reader waits here, so that a full inbox leaves events with Discord."""
        while len(self._waiting) >= CAPACITY:
            self._stored.clear()
            await self._stored.wait()

    async def write(self) -> None:
        """Run until cancelled, and then store what is left, in case the session lapses."""
        try:
            while True:
                await self._store_and_save()
                next_save = time.monotonic() + SAVE_SECONDS
                while await self._is_added_before(next_save):
                    await self._store_all()
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_SECONDS):
                    await self._store_and_save()
            raise

    async def _is_added_before(self, end: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(end - time.monotonic()):
                await self._added.wait()
        return time.monotonic() < end

    async def _store_and_save(self) -> None:
        save = self._progress.snapshot()
        await self._store_all()
        await save()

    async def _store_all(self) -> None:
        """All that waits now; later events wait for the next call."""
        self._added.clear()
        left = len(self._waiting)
        while batch := self._waiting[: min(left, _BATCH)]:
            await self._receive(batch)
            del self._waiting[: len(batch)]  # only now, so that an interrupted batch is repeated
            left -= len(batch)
            self._stored.set()
