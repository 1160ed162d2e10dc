"""Waits for a store that is down."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception, wait_exponential

LONGEST_PAUSE = 2.0
"""Between two attempts to reach a store that is down."""
T = TypeVar("T")
log = logging.getLogger(__name__)


async def _cancellable(call: Callable[[], Awaitable[T]]) -> T:
    """Redis's client writes under `wait_for`, which on Python 3.11 can swallow a cancellation."""
    task = asyncio.current_task()
    assert task is not None
    requests = task.cancelling()
    try:
        return await call()
    finally:
        if task.cancelling() > requests:
            raise asyncio.CancelledError


class OutageRetry:
    """Repeats a call until the store is back, with one log line at each end of an outage."""

    def __init__(self, is_outage: Callable[[Exception], bool]) -> None:
        self._is_outage = is_outage
        self.down, self._waiting = False, 0

    async def call(self, call: Callable[[], Awaitable[T]]) -> T:
        try:  # tenacity only after a failure, because every message comes through here
            result = await _cancellable(call)
        except Exception as error:
            if not self._is_outage(error):
                raise
            if not self.down:
                log.warning("The store is unavailable (%s); waiting for it", error)
            result = await self._repeat(call)
        # Not at the first call that works: a full store still answers those that only read.
        if self.down and not self._waiting:
            self.down = False
            log.info("The store is back")
        return result

    async def _repeat(self, call: Callable[[], Awaitable[T]]) -> T:
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda e: isinstance(e, Exception) and self._is_outage(e)),
            wait=wait_exponential(multiplier=0.05, max=LONGEST_PAUSE),
        )
        self.down = True
        self._waiting += 1
        try:
            return await retrying(_cancellable, call)
        finally:
            self._waiting -= 1
