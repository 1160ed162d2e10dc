"""Keeps two processes from serving the same bot."""

import asyncio
import logging
import uuid
from contextlib import suppress

from engine.store.base import Store

_LEASES = "leases"
log = logging.getLogger(__name__)


class Lease:
    """The right to receive and send for an account, which one process holds at a time."""

    def __init__(self, store: Store, account: str, seconds: float) -> None:
        self._store, self._account, self._seconds = store, account, seconds
        self._owner = uuid.uuid4().hex

    async def _take(self) -> bool:
        return await self._store.swap(_LEASES, self._account, None, self._owner, self._seconds)

    async def acquire(self) -> None:
        if not await self._take():
            log.info(
                "Another process serves %s, or did until just now; waiting for it", self._account
            )
            while not await self._take():  # noqa: ASYNC110 (the holder is another process)
                await asyncio.sleep(0.25)

    async def keep(self) -> None:
        """Returns when another process has taken over."""
        while await self._take():  # noqa: ASYNC110
            await asyncio.sleep(self._seconds / 5)
        log.warning("Another process has taken over %s", self._account)

    async def release(self) -> None:
        with suppress(TimeoutError):  # with the store away, the lease simply runs out
            async with asyncio.timeout(1):
                await self._store.swap(_LEASES, self._account, self._owner, None)
