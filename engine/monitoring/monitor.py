"""/healthz, /readyz and /metrics. The pages are rendered on the server's threads."""

import asyncio
import json
import logging
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TypeVar, get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from engine.lifecycle import PartState
from engine.monitoring.metrics import store_metrics
from engine.monitoring.server import Page, listening
from engine.queue.store.base import Store
from engine.settings import Settings

T = TypeVar("T")
_STORE_SECONDS = 2.0
_TICK_SECONDS = 0.25
log = logging.getLogger(__name__)


def _status_page(good: bool, states: dict[str, PartState]) -> Page:
    return Page(200 if good else 503, "application/json", json.dumps(states).encode() + b"\n")


def _ping_watchdog() -> None:
    """A unit with WatchdogSec is restarted once these messages stop; see sd_notify(3)."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(b"WATCHDOG=1", f"\0{path[1:]}" if path.startswith("@") else path)


class Monitor:
    def __init__(self, store: Store, settings: Settings, stop: asyncio.Event) -> None:
        self.parts: dict[str, Callable[[], PartState]] = {}
        self._store, self._settings, self._stop = store, settings, stop
        self._loop, self._last_tick = asyncio.get_running_loop(), time.monotonic()

    @asynccontextmanager
    async def serving(self, first_port: int) -> AsyncIterator[None]:
        """Unless a port is set, it takes the first free one from `first_port` on."""
        host, port = self._settings.metrics_host, self._settings.metrics_port
        ports = [port] if port else [*range(first_port, first_port + 64), 0]
        pages = {"/healthz": self._health, "/readyz": self._readiness, "/metrics": self._metrics}
        with ExitStack() as stack:
            stack.callback(asyncio.create_task(self._tick()).cancel)
            if port != 0:
                address = stack.enter_context(listening(host, ports, pages))
                stack.callback(asyncio.create_task(self._announce(address)).cancel)
            yield

    async def _tick(self) -> None:
        while True:
            self._last_tick = time.monotonic()
            if "stuck" not in self._states().values():
                _ping_watchdog()
            await asyncio.sleep(_TICK_SECONDS)

    async def _announce(self, address: str) -> None:
        """Not at once, so that a start that fails prints only its reason."""
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                while "starting" in self._states().values():  # noqa: ASYNC110
                    await asyncio.sleep(_TICK_SECONDS)
        log.info("/healthz, /readyz and /metrics are at %s", address)

    def _states(self) -> dict[str, PartState]:
        own: PartState = "stopping" if self._stop.is_set() else "serving"
        if time.monotonic() - self._last_tick > self._settings.stuck_seconds:
            own = "stuck"
        return {"process": own} | {name: state() for name, state in self.parts.items()}

    def _query_store(self, query: Callable[[Store], Awaitable[T]]) -> T | None:
        """None if the store is down. Its calls would wait for it, so this has a time limit."""

        async def ask() -> T:
            return await query(self._store)

        answer = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        try:
            return answer.result(_STORE_SECONDS)
        except Exception:
            answer.cancel()
            return None

    def _states_with_store(self, answer: object) -> dict[str, PartState]:
        return self._states() | {"store": "disconnected" if answer is None else "serving"}

    def _health(self) -> Page:
        """Without the store, because restarting this process would not bring that back."""
        states = self._states()
        return _status_page("stuck" not in states.values(), states)

    def _readiness(self) -> Page:
        states = self._states_with_store(self._query_store(lambda store: store.counts()))
        return _status_page(set(states.values()) == {"serving"}, states)

    def _metrics(self) -> Page:
        return Page(200, CONTENT_TYPE_PLAIN_0_0_4, generate_latest() + generate_latest(self))

    def collect(self) -> list[Metric]:
        shared = self._query_store(store_metrics)
        states = GaugeMetricFamily("backchat_state", "Each part's state", labels=["part", "state"])
        for part, current in self._states_with_store(shared).items():
            for state in get_args(PartState):
                states.add_metric([part, state], state == current)
        return [states, *(shared or ())]
