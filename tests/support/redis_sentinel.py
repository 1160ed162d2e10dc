"""A real Redis master, its replica and a Sentinel, on loopback. Every call blocks."""

import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import redis

from tests.support.redis_server import RedisServer, free_port

NAME = "Chats"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(redis.ConnectionError, redis.ResponseError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, "Redis did not get there in time"
        time.sleep(0.05)


class RedisSentinel:
    """`url` is for BACKCHAT_REDIS_URL. The RedisServers `master` and `replica` trade places."""

    sentinel_password = "watch-4712"

    def __init__(self, folder, down_after_ms=2000, **options):
        self.master, self.replica = (RedisServer(folder / name) for name in "ab")
        self._folder, self.port, self._down_after_ms = folder, free_port(), down_after_ms
        self._options = {
            "masterauth": RedisServer.password,
            "repl-diskless-sync-delay": 0,
            **options,
        }
        self.url = (
            f"redis+sentinel://:{RedisServer.password}@127.0.0.1:{self.port}/{NAME}/0"
            f"?sentinel_password={self.sentinel_password}"
        )
        self._sentinel = redis.Redis("127.0.0.1", self.port, password=self.sentinel_password)

    def __enter__(self):
        with ExitStack() as stack:
            for server in (self.master, self.replica):
                server.folder.mkdir(parents=True)
            self.master.start(**self._options)
            stack.callback(self.master.kill)
            self.start_replica()
            stack.callback(self.replica.kill)
            config = self._folder / "sentinel.conf"
            config.write_text(
                f"""bind 127.0.0.1
                port {self.port}
                dir "{self._folder}"
                requirepass {self.sentinel_password}
                sentinel monitor {NAME} 127.0.0.1 {self.master.port} 1
                sentinel auth-pass {NAME} {RedisServer.password}
                sentinel down-after-milliseconds {NAME} {self._down_after_ms}
                sentinel failover-timeout {NAME} 4000
                """
            )
            command = ["redis-server", config, "--sentinel"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)
            stack.enter_context(self._sentinel)
            wait_for(self._can_fail_over)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start_replica(self):
        self.replica.start(replicaof=f"127.0.0.1 {self.master.port}", **self._options)
        wait_for(self._is_replicated)

    def _can_fail_over(self):
        """It follows Sentinel, which on a slow machine may have changed the master unasked."""
        master = self._sentinel.sentinel_master(NAME)
        if master["port"] != self.master.port:
            self.master, self.replica = self.replica, self.master
        replicas = self._sentinel.sentinel_slaves(NAME)
        known = any(r["flags"] == "slave" and r["master-link-status"] == "ok" for r in replicas)
        return master["flags"] == "master" and known and self._is_replicated()

    def _is_replicated(self):
        with self.master.client() as client:
            return client.info("replication").get("slave0", {}).get("state") == "online"

    def await_promotion(self):
        """For a test that has stopped the master in its own way."""
        wait_for(lambda: self._sentinel.sentinel_master(NAME)["port"] == self.replica.port)
        self.master, self.replica = self.replica, self.master

    def replace_master(self):
        """The master dies, and comes back as the replica of the new one."""
        wait_for(self._can_fail_over)
        self.master.kill()
        self.await_promotion()
        self.start_replica()

    def freeze_master(self):
        """It wakes after the promotion, and takes writes until Sentinel demotes it."""
        wait_for(self._can_fail_over)
        (frozen := self.master).send_signal(signal.SIGSTOP)
        self.await_promotion()
        frozen.send_signal(signal.SIGCONT)

    def restart_both(self):
        wait_for(self._can_fail_over)
        self.master.kill()
        self.replica.kill()
        self.master.start(**self._options)
        self.start_replica()

    def switch_over(self):
        """As an operator does. The old master takes writes for some seconds, then drops them."""
        wait_for(self._can_fail_over)
        wait_for(lambda: self._sentinel.execute_command("SENTINEL FAILOVER", NAME))
        self.await_promotion()
