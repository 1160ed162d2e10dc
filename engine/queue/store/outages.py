"""Waits out a store's outages, with one line in the log at each end of one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

LONGEST_PAUSE = 2.0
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


class Outages:
    def __init__(self, is_outage: Callable[[Exception], bool]) -> None:
        self._is_outage = is_outage
        self._down, self._waiting = False, 0

    async def outlast(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat `call` until the store is back."""
        pause = 0.0
        try:
            while True:
                try:
                    result = await _cancellable(call)
                    break
                except Exception as error:
                    if not self._is_outage(error):
                        raise
                    if not self._down:
                        log.warning("The store is unavailable (%s); waiting for it", error)
                self._down = True
                self._waiting += not pause
                pause = min(2 * pause + 0.05, LONGEST_PAUSE)
                await asyncio.sleep(pause)
        finally:
            self._waiting -= bool(pause)
        # Not at the first call that works: a full store still answers those that only read.
        if self._down and not self._waiting:
            self._down = False
            log.info("The store is back")
        return result
