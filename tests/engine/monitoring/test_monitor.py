"""Health, readiness and metrics, in the test's own event loop."""

import asyncio
import socket
import tempfile
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, asynccontextmanager

import pytest

from engine.checkpoints.runs import RunStatus
from engine.errors import BackchatError
from engine.monitoring.monitor import Monitor, listening
from engine.queue.store import open_store
from engine.queue.store.base import ACCOUNTS
from engine.queue.switch import WORKERS, Heartbeat
from engine.settings import Settings
from engine.worker.loop import Worker
from tests.engine.worker.test_worker import collect, message
from tests.support.redis_server import free_port
from tests.support.running import eventually
from tests.support.scrape import becomes, get, metrics


@asynccontextmanager
async def monitored(store, **parts):
    settings = Settings(metrics_port=free_port(), stuck_seconds=1)
    monitor = Monitor(store, settings, asyncio.Event())
    monitor.parts = parts
    async with monitor.serving(0):
        yield f"http://127.0.0.1:{settings.metrics_port}"


async def test_the_queues_drops_and_training_are_read_from_the_store(store):
    run = RunStatus(name="mine", share=0.25, pairs_per_second=1, seconds_left=1, loss=1)
    beat = Heartbeat(device="cpu", checkpoints=[], training=(run,))
    await store.put(WORKERS, "one", beat.model_dump_json())
    await store.put(ACCOUNTS, "telegram:1", "telegram:1")
    await store.accept([message(1, "a", age=5), message(2, "b", age=500), message(3, "c")], [2])
    await store.post(message(4, "d").reply("e", time.time() - 2000))
    async with monitored(store) as address:
        found = await metrics(address)
        assert (await get(f"{address}/other"))[0] == 404
    assert 500 <= found["queue_age_seconds waiting"] < 2000 <= found["queue_age_seconds unsent"]
    expected = {
        "queue_depth waiting": 2,
        "queue_depth unsent": 1,
        "received_total": 3,
        "dropped_total busy": 1,
        "dropped_total expired": 0,
        "default_model starter": 1,
        "workers": 1,
        "training_progress mine": 0.25,
    }
    assert found.items() >= expected.items()


async def test_a_blocked_event_loop_is_unhealthy_until_it_runs_again(store):
    def block_and_ask(url):
        time.sleep(1.1)
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urllib.request.urlopen(url)
        with refusal.value as response:
            return response.code, response.read()

    async with monitored(store) as address:
        assert block_and_ask(f"{address}/healthz") == (503, b'{"process": "stuck"}\n')
        await becomes(f"{address}/healthz", 200)


async def test_a_stuck_model_is_unhealthy_and_no_longer_counts_as_a_worker(store, catalog):
    worker = Worker(store, Settings(stuck_seconds=1, takeover_seconds=1, burst_seconds=0))
    await worker.start("sailor")
    released, stop, respond = threading.Event(), asyncio.Event(), worker.responder.respond
    worker.responder.respond = lambda *batch: released.wait(60) and respond(*batch)

    async def has_dropped_out():
        return not await store.read(WORKERS)

    async with monitored(store, worker=worker.state) as address, asyncio.TaskGroup() as group:
        group.create_task(worker.run(stop))
        await becomes(f"{address}/readyz", 200)
        await store.accept([message(1, "Say red")])
        await becomes(f"{address}/healthz", 503, worker="stuck", process="serving")
        await eventually(has_dropped_out)
        released.set()
        await collect(store, 1)
        await becomes(f"{address}/healthz", 200)
        await eventually(lambda: store.read(WORKERS))
        stop.set()


async def test_systemd_is_reassured_only_while_nothing_is_stuck(store, monkeypatch):
    state = "stuck"
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path has to be short
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(f"{folder}/notify")
        manager.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        async with monitored(store, worker=lambda: state):
            await asyncio.sleep(0.6)
            with pytest.raises(BlockingIOError):
                manager.recv(99)
            state = "standby"
            assert await asyncio.get_running_loop().sock_recv(manager, 99) == b"WATCHDOG=1"


def test_a_port_that_is_taken_is_passed_over_or_reported():
    with ExitStack() as stack:
        port = free_port()
        first, second = (stack.enter_context(listening("127.0.0.1", [port, 0], {})) for _ in "ab")
        assert first == f"http://127.0.0.1:{port}" != second
        with pytest.raises(BackchatError, match=f"{port} .*in use.*BACKCHAT_METRICS_PORT"):
            stack.enter_context(listening("127.0.0.1", [port], {}))


async def test_port_zero_turns_the_server_off(store, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it listens"))
    async with Monitor(store, Settings(metrics_port=0), asyncio.Event()).serving(0):
        pass


@pytest.mark.parametrize("refusal", ["maxmemory", "min-replicas-to-write"])
async def test_a_redis_that_refuses_writes_is_not_ready(redis_server, refusal):
    settings = Settings(redis_url=redis_server.url)
    async with open_store(settings) as store, monitored(store) as address:
        with redis_server.client() as client:
            client.config_set(refusal, 1)
            assert (await get(f"{address}/readyz"))[0] == 503
            client.config_set(refusal, 0)
        await becomes(f"{address}/readyz", 200)


async def test_a_full_disk_is_not_ready_though_a_small_write_still_fits(store):
    async def allow_pages(count):
        await store._on_thread(lambda: store._column(f"PRAGMA max_page_count = {count}"))

    async with monitored(store) as address:
        await allow_pages(1)
        accepting = asyncio.create_task(store.accept([message(1, "long " * 800)]))
        await becomes(f"{address}/readyz", 503, store="disconnected")
        await allow_pages(10**6)
        assert await accepting == ["accepted"]
        await becomes(f"{address}/readyz", 200)
