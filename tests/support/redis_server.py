"""A real redis-server of the tests' own."""

import shutil
import socket
import subprocess
import time

import pytest
import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    password = "sesame-4711"

    def __init__(self, folder):
        if not shutil.which("redis-server"):
            pytest.skip("needs Redis: apt install redis-server, or brew install redis")
        self.folder, self.port = folder, free_port()
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def start(self, **changes):
        options = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": self.folder,
            "appendonly": "yes",
            "save": "",
            "requirepass": self.password,
            **changes,
        }
        arguments = []
        for name, value in options.items():
            arguments += [f"--{name}", *(value if isinstance(value, list) else [str(value)])]
        self._process = subprocess.Popen(["redis-server", *arguments], stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            try:
                with redis.Redis.from_url(self.url) as client:
                    client.ping()
                return
            except redis.ConnectionError:
                time.sleep(0.01)
        pytest.fail("redis-server did not start")

    def client(self):
        return redis.Redis.from_url(self.url, decode_responses=True)

    def restrict(self):
        """As a managed Redis does."""
        with self.client() as client:
            client.execute_command("ACL SETUSER default -bgrewriteaof -bgsave -config")

    def send_signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        self._process.kill()
        self._process.wait()
