"""/healthz, /readyz and /metrics.

The server has threads of its own, so that it answers while the event loop cannot.
"""

import asyncio
import errno
import faulthandler
import json
import logging
import os
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, TypeVar, get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from engine.errors import BackchatError
from engine.lifecycle import BROKEN, PartState
from engine.monitoring.metrics import store_metrics
from engine.queue.store.base import Store
from engine.settings import Settings

T = TypeVar("T")
_STORE_SECONDS = 2.0
_TICK_SECONDS = 0.25
_LEAST_STUCK_SECONDS = 10.0
_STANDARD_ERROR = 2
log = logging.getLogger(__name__)


class Page(NamedTuple):
    status: int
    content_type: str
    body: bytes


Pages = Mapping[str, Callable[[], Page]]


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    timeout = 10  # or a client that says nothing would keep its thread

    def do_GET(self) -> None:
        pages = self.server.pages
        render = pages.get(self.path.partition("?")[0])
        page = render() if render else Page(404, "text/plain", f"Try {' '.join(pages)}\n".encode())
        self.send_response(page.status)
        self.send_header("Content-Type", page.content_type)
        self.send_header("Content-Length", str(len(page.body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(page.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds, and would bury the log."""


class _Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # on Windows it would share a port that is in use
    request_queue_size = 64

    def __init__(self, host: str, port: int, pages: Pages) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.pages = pages
        super().__init__((host, port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("A request for health or metrics broke off", exc_info=True)


def _bind(host: str, ports: Iterable[int], pages: Pages) -> _Server:
    for port in ports:
        try:
            return _Server(host, port, pages)
        except OSError as error:
            problem = f"{host}:{port} ({error.strerror})"
            if error.errno != errno.EADDRINUSE:
                break
    raise BackchatError(
        f"Cannot serve health and metrics on {problem}; "
        "change BACKCHAT_METRICS_HOST or BACKCHAT_METRICS_PORT"
    )


@contextmanager
def listening(host: str, ports: Iterable[int], pages: Pages) -> Iterator[str]:
    """Serves on the first of the ports that is free, and gives its address."""
    with _bind(host, ports, pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()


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
            if self._is_healthy():
                _ping_watchdog()
            await asyncio.sleep(_TICK_SECONDS)

    def _is_healthy(self) -> bool:
        return BROKEN.isdisjoint(self._states().values())

    async def end_process_if_stuck(self) -> None:
        """Compose restarts a process that ends, but not one that is only unhealthy.

        faulthandler's timer needs no Python, so it works while a library holds the interpreter.
        It prints where each thread is, and no variables.
        """
        seconds = max(2 * self._settings.stuck_seconds, _LEAST_STUCK_SECONDS)
        try:
            while True:
                if "stuck" not in self._states().values():
                    faulthandler.dump_traceback_later(seconds, exit=True, file=_STANDARD_ERROR)
                await asyncio.sleep(1)
        finally:
            if "stuck" not in self._states().values():  # or Python would wait for that thread
                faulthandler.cancel_dump_traceback_later()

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

    def _query_store(self, query: Callable[[Store], Coroutine[Any, Any, T]]) -> T | None:
        """None if the store is down. Its calls would wait for it, so this has a time limit."""
        answer = asyncio.run_coroutine_threadsafe(query(self._store), self._loop)
        try:
            return answer.result(_STORE_SECONDS)
        except Exception:
            answer.cancel()
            return None

    def _states_with_store(self, can_read: bool = True) -> dict[str, PartState]:
        """It writes, because a store that is full or read-only still answers a read."""
        usable = can_read and self._query_store(lambda store: store.takes_writes())
        return self._states() | {"store": "serving" if usable else "disconnected"}

    def _health(self) -> Page:
        """Without the store, because restarting this process would not bring that back."""
        states = self._states()
        return _status_page(BROKEN.isdisjoint(states.values()), states)

    def _readiness(self) -> Page:
        states = self._states_with_store()
        return _status_page(set(states.values()) == {"serving"}, states)

    def _metrics(self) -> Page:
        return Page(200, CONTENT_TYPE_PLAIN_0_0_4, generate_latest() + generate_latest(self))

    def collect(self) -> list[Metric]:
        shared = self._query_store(store_metrics)
        states = GaugeMetricFamily("backchat_state", "Each part's state", labels=["part", "state"])
        for part, current in self._states_with_store(shared is not None).items():
            for state in get_args(PartState):
                states.add_metric([part, state], state == current)
        return [states, *(shared or ())]
