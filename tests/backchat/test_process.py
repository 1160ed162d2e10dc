"""A real process, when its store or its own work goes wrong."""

import asyncio
import signal
import subprocess
import sys

import pytest

from engine.errors import BackchatError
from engine.lifecycle import together

PROCESS = """
import ctypes, os, signal, time
from backchat.process import run_process
from backchat.settings import AllSettings
from engine.monitoring import monitor
from engine.replies.responder import Responder
from engine.worker.loop import Worker

monitor._LEAST_STUCK_SECONDS = 0
start = Worker.start
{fault}
run_process(AllSettings(stuck_seconds=1, metrics_port=0), {{}}, metrics_port=1)
"""


def run_with(fault):
    command = [sys.executable, "-c", PROCESS.format(fault=fault)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90)


def test_a_process_that_hangs_inside_a_library_ends_and_says_where():
    hang = """
async def hang(self):
    await self._store.wait("nothing", 0.1)
    ctypes.PyDLL(None).sleep(600)  # which keeps the interpreter's lock
Worker._claim = hang"""
    result = run_with(hang)
    assert (result.returncode, "in hang" in result.stderr) == (1, True)


def test_a_process_whose_model_never_returns_ends():
    hang = """
async def hang(self):
    await self._model.works(None)
Worker._claim, Responder.respond = hang, lambda *_: time.sleep(600)"""
    result = run_with(hang)
    assert (result.returncode, "Timeout" in result.stderr) == (1, True)


def test_one_signal_stops_a_worker_whose_redis_went_away_as_it_started(redis_server, monkeypatch):
    monkeypatch.setenv("BACKCHAT_REDIS_URL", redis_server.url)
    with redis_server.client() as client:
        pid = client.info()["process_id"]
    outage = f"""
async def without_redis(self, model):
    os.kill({pid}, signal.SIGKILL)
    os.kill(os.getpid(), {signal.SIGTERM.value})
    await start(self, model)
Worker.start = without_redis"""
    result = run_with(outage)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False)


async def test_a_reason_from_within_a_task_group_stays_one_line():
    async def part():
        async with asyncio.TaskGroup():
            raise BackchatError("The file is damaged")

    with pytest.raises(BackchatError):
        await together(asyncio.Event(), part())
