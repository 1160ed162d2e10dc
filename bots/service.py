"""Runs one bot: its adapter, intake and delivery, under the account's lease."""

import asyncio
import logging
import uuid
from contextlib import AsyncExitStack, suppress

from bots.commands import Commands
from bots.delivery import Delivery
from bots.intake import Intake
from bots.platform import Platform
from engine.lifecycle import race
from engine.settings import Settings
from engine.store.base import Store
from engine.switch import Switchboard

_LEASES = "leases"
_DRAIN_SECONDS = 5.0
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


async def serve(
    platform: Platform,
    store: Store,
    switchboard: Switchboard,
    settings: Settings,
    stop: asyncio.Event,
) -> None:
    """Serve until `stop` is set, then send what is ready and return."""

    async def receive_and_send(account: str) -> None:
        intake = Intake(store, Commands(store, switchboard, settings), account)
        delivery = Delivery(store, platform, account, settings)

        async def receive_then_drain() -> None:
            await race(platform.listen(intake.receive), intake.run_orders(), stop.wait())
            stop.set()
            delivery.drain()
            await asyncio.sleep(_DRAIN_SECONDS)

        await race(receive_then_drain(), delivery.run())

    async with AsyncExitStack() as connection:
        accounts = []

        async def log_in() -> None:
            accounts.append(await connection.enter_async_context(platform.connect()))

        await race(log_in(), stop.wait())  # a login waits for as long as the network is away
        for account in accounts:
            lease = Lease(store, account, settings.takeover_seconds)
            connection.push_async_callback(lease.release)
            while not stop.is_set():
                await race(lease.acquire(), stop.wait())
                if not stop.is_set():
                    await race(receive_and_send(account), lease.keep())
