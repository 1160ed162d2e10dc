"""Keeps two processes from serving the same bot."""

import asyncio
import logging
import math
import time
import types
import uuid
from collections.abc import Coroutine, Generator
from contextlib import suppress
from functools import partial
from typing import Any

from engine.queue.store.base import RECEIVERS, Store
from engine.queue.store.outage import LONGEST_PAUSE

_LEASES = "leases"
log = logging.getLogger(__name__)


class Lease:
    """The right to receive and send for an account, which one process holds at a time."""

    def __init__(self, store: Store, account: str, seconds: float) -> None:
        self._store, self._account, self._seconds = store, account, seconds
        self.owner = uuid.uuid4().hex
        self._renewed = -math.inf

    def _has_lapsed(self) -> bool:
        return time.monotonic() > self._renewed + self._seconds

    async def _take(self) -> bool:
        asked = time.monotonic()
        if taken := await self._store.swap(_LEASES, self._account, None, self.owner, self._seconds):
            self._renewed = asked
        return taken

    async def _is_free(self) -> bool:
        asked = time.monotonic()
        holder = await self._store.get(_LEASES, self._account)
        if time.monotonic() - asked > self._seconds / 2:
            # The store was away, so give the holder time to renew it and store its messages.
            await asyncio.sleep(LONGEST_PAUSE + self._seconds / 2)
            return False
        return holder in (None, self.owner)

    async def acquire(self) -> None:
        if not await self._take():
            log.info(
                "Another process serves %s, or did until just now; waiting for it", self._account
            )
            while not (await self._is_free() and await self._take()):  # noqa: ASYNC110
                await asyncio.sleep(0.25)
        await self._store.put(RECEIVERS, self._account, self.owner)

    async def _renew(self) -> bool:
        """An expired lease may be free although another process has held it meanwhile."""
        if self._has_lapsed() and await self._store.get(RECEIVERS, self._account) != self.owner:
            return False
        return await self._take()

    async def keep(self) -> None:
        """Returns when another process has taken over."""
        while await self._renew():  # noqa: ASYNC110
            await asyncio.sleep(self._renewed + self._seconds / 5 - time.monotonic())
        log.warning("Another process has taken over %s", self._account)

    @types.coroutine
    def while_held(self, call: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
        """Awaits `call`, but holds up each of its steps until a lapsed lease has been renewed.

        One check beforehand is not enough: a request takes many steps to leave the process, and a
        freeze can come between any two. `keep` then finds out whether another has taken over.
        """
        task = asyncio.current_task()
        assert task is not None
        waits: list[Any] = []
        while True:
            try:
                yield from waits
                while self._has_lapsed() and not task.cancelling():  # or it could never tidy up
                    yield from asyncio.sleep(0.05).__await__()
            except BaseException as error:  # a cancellation too, which the call must see
                step = partial(call.throw, error)
            else:
                step = partial(call.send, None)
            try:
                waits = [step()]
            except StopIteration:
                return

    async def release(self) -> None:
        with suppress(TimeoutError):  # with the store away, the lease simply runs out
            async with asyncio.timeout(1):
                await self._store.swap(_LEASES, self._account, self.owner, None)
