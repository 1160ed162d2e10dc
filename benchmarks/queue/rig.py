"""The processes of a run, and what each of them uses. It reads /proc, so it needs Linux."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import redis

_ROOT = Path(__file__).resolve().parents[2]
_UNLIMITED = {"USER_RATE": "0", "CHAT_RATE": "0", "BURST_SECONDS": "0", "PACING": "false"}


class Rig:
    """A home of its own and no limits, whatever the caller's settings are."""

    def __init__(self, stack: ExitStack, batch_size: int | None) -> None:
        self._stack, self._pids = stack, {"driver": os.getpid()}
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in list(os.environ):
            if name.upper().startswith("BACKCHAT_") or name.upper().endswith("_PROXY"):
                del os.environ[name]
        own = {"HOME": str(self._folder), "DEVICE": "cpu", "LOG_LEVEL": "warning", **_UNLIMITED}
        own |= {"BATCH_SIZE": str(batch_size)} if batch_size else {}
        os.environ.update({f"BACKCHAT_{name}": value for name, value in own.items()})

    def start_redis(self) -> None:
        from tests.support.redis_server import RedisServer  # which needs pytest

        server = RedisServer(self._folder)
        server.start()
        self._stack.callback(server.kill)
        os.environ["BACKCHAT_REDIS_URL"] = server.url
        self._redis = self._stack.enter_context(redis.Redis.from_url(server.url))
        self._pids["redis"] = self._redis.info("server")["process_id"]

    def start_worker(self) -> None:
        worker = self.start("worker", "benchmarks.queue.echo")
        if not (worker.stdout and worker.stdout.readline()):
            sys.exit("The worker did not start")

    def start(self, name: str, *command: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=self._folder,  # where there is no .env
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(_ROOT), *sys.path])},
            stdout=subprocess.PIPE,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self._pids[name] = process.pid
        return process

    def cpu_seconds(self) -> dict[str, float]:
        def used(pid: int) -> float:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        return {name: used(pid) for name, pid in self._pids.items()}

    def resident_mb(self, name: str) -> float:
        pages = int(Path(f"/proc/{self._pids[name]}/statm").read_text().split()[1])
        return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, 1)

    def stored_bytes(self) -> int:
        if "redis" in self._pids:
            return int(self._redis.info("memory")["used_memory"])
        with closing(sqlite3.connect(self._folder / "backchat.db")) as db:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(db.execute(query).fetchone()[0])


@contextmanager
def open_rig(batch_size: int | None = None) -> Iterator[Rig]:
    with ExitStack() as stack:
        yield Rig(stack, batch_size)
