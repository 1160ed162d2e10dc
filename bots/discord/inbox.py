"""Carries events from the gateway to the store, in order and in batches."""

import asyncio
import logging
from contextlib import suppress

from bots.platform import Event, Receiver

CAPACITY = 10_000
_BATCH = 200
FLUSH_SECONDS = 1.5  # `race` cancels again after two
log = logging.getLogger(__name__)


class Inbox:
    def __init__(self, receive: Receiver) -> None:
        self._receive = receive
        self._waiting: list[Event] = []
        self._added, self._stored = asyncio.Event(), asyncio.Event()

    def add(self, event: Event) -> None:
        self._waiting.append(event)
        self._added.set()

    async def wait_for_room(self) -> None:
        """The reader waits here, so that a full inbox leaves events with Discord."""
        while len(self._waiting) >= CAPACITY:
            self._stored.clear()
            await self._stored.wait()

    async def write(self) -> None:
        """Run until cancelled, and then store what is left, which Discord will not send again."""
        try:
            while True:
                await self._added.wait()
                self._added.clear()
                await self._store_all()
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_SECONDS):
                    await self._store_all()
            raise
        finally:
            if self._waiting:
                log.warning("%d Discord messages could not be stored in time", len(self._waiting))

    async def _store_all(self) -> None:
        while batch := self._waiting[:_BATCH]:
            await self._receive(batch)
            del self._waiting[: len(batch)]  # only now, so that an interrupted batch is repeated
            self._stored.set()
