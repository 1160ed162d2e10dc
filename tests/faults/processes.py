"""Runs `backchat` commands, and starts them again when they end, as a supervisor would."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
from contextlib import suppress

from tests.faults import inside

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([inside.__name__])
_NO_REDIS = "Cannot use Redis"


class Gauges(ctypes.Structure):
    """Shared with the process, to aim and count faults. A turn is a spell of holding the lease."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("at_work", "telegram_turns", "discord_turns", "stale_commits", "peak_bytes")
    ]


class Part:
    def __init__(self, command, log, env, model_seconds=0.0, fenced=True):
        self.command, self.log, self.gauges = command, log, _FORKS.RawValue(Gauges)
        self._arguments = (command.split(), env, log, self.gauges, model_seconds, fenced)
        self._process, self._told_to_end = None, False
        self.starts = 0
        self.crashes = []
        """The exit code of each time that it ended by itself."""

    async def run_once(self):
        process = _FORKS.Process(target=inside.main, args=self._arguments, daemon=True)
        await asyncio.to_thread(process.start)
        self._process, self.starts = process, self.starts + 1
        try:
            while process.exitcode is None:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            return process.exitcode
        finally:
            self._process = None
            process.kill()
            process.join()
            process.close()
            self.gauges.at_work = 0

    async def keep_running(self):
        while True:
            code = await self.run_once()
            last_words = self.log.read_text("utf-8").rstrip().rpartition("\n")[2]
            started_too_soon = code == 1 and _NO_REDIS in last_words
            if not (started_too_soon or (self._told_to_end and code <= 0)):
                self.crashes.append(code)
            self._told_to_end = False
            await asyncio.sleep(0.5 if started_too_soon else 0)

    def signal(self, number):
        """Whether there was a process to take it."""
        with suppress(ProcessLookupError):
            if self._process:
                os.kill(self._process.pid, number)
                self._told_to_end |= number in (signal.SIGKILL, signal.SIGTERM)
                return True
        return False
