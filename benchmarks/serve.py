"""What HTTP costs: `backchat serve` beside a bare worker, on the starter and the same messages.

python -m benchmarks.serve DIALOGUES [--clients 64] [--messages 500] [--rounds 5]

Both use SQLite. They take turns, and no message comes twice, since a worker remembers recent ones.
"""

import argparse
import asyncio
import gc
import itertools
import json
import os
import re
import statistics
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.queue.messages import ChatKey, Message
from engine.queue.store import open_store
from engine.queue.store.base import Store
from engine.settings import Settings
from engine.worker.loop import Worker
from training.data.dialogues import read_dialogues

_CHATS = itertools.count()
_ACCOUNT = "telegram:1"


async def _through_store(store: Store, lines: Sequence[str], clients: int) -> None:
    """Each line is a new chat's, as each request's is."""
    waiting, left = 0, list(lines)
    while left or waiting:
        now, left = left[: clients - waiting], left[clients - waiting :]
        fields = {"id": "1", "author": _ACCOUNT, "at": time.time()}
        chats = (ChatKey("telegram", "1", str(number)) for number in _CHATS)
        if now:
            await store.accept([Message(chat=next(chats), text=text, **fields) for text in now])
        await store.wait(_ACCOUNT, 1)
        replies = await store.outbox(_ACCOUNT, (), clients)
        await store.settle([(reply, "answered") for reply in replies])
        waiting += len(now) - len(replies)


async def _through_http(port: int, lines: Sequence[str], clients: int) -> None:
    """On plain sockets, so that the clients take little of the server's cores."""
    left = iter(lines)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for line in left:
            body = json.dumps({"model": "default", "messages": [{"role": "user", "content": line}]})
            head = f"Host: localhost\r\nContent-Length: {len(body)}"
            writer.write(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            length = re.findall(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[0]
            if b'"choices"' not in (answer := await reader.readexactly(int(length))):
                sys.exit(answer.decode())
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


@asynccontextmanager
async def _server(home: Path) -> AsyncIterator[int]:
    env = {"BACKCHAT_HOME": str(home), "BACKCHAT_METRICS_PORT": "0", "BACKCHAT_REDIS_URL": ""}
    command = [sys.executable, "-m", "backchat", "serve", "--port", "0"]
    process = await asyncio.create_subprocess_exec(
        *command, env=os.environ | env, stderr=asyncio.subprocess.PIPE
    )
    try:
        assert process.stderr
        await process.stderr.readuntil(b"page is at ")
        yield int(re.findall(rb":(\d+),", await process.stderr.readline())[0])
    finally:
        process.terminate()
        await process.wait()


async def _measure(folder: Path, lines: list[str], options: argparse.Namespace) -> None:
    settings = Settings(home=folder / "bare", redis_url=None, burst_seconds=0)
    async with open_store(settings) as store, _server(folder / "served") as port:
        worker, stop, left = Worker(store, settings), asyncio.Event(), iter(lines)
        await worker.start()
        gc.freeze()  # as `backchat` does before it serves
        working = asyncio.create_task(worker.run(stop))
        routes = [partial(_through_store, store), partial(_through_http, port)]

        async def seconds_each(clients: int, count: int, rounds: int) -> list[float]:
            """The median round of each route, after one to warm up."""
            found: list[list[float]] = [[], []]
            for _ in range(1 + rounds):
                texts = list(itertools.islice(left, count))
                for route, times in zip(routes, found, strict=True):
                    started = time.perf_counter()
                    await route(texts, clients)
                    times.append((time.perf_counter() - started) / count)
            return [statistics.median(times[1:]) for times in found]

        bare, http = await seconds_each(options.clients, options.messages, options.rounds)
        print(
            f"{options.clients} clients: a bare worker {1 / bare:,.0f} replies/s, "
            f"over HTTP {1 / http:,.0f} ({bare / http:.0%})"
        )
        bare, http = await seconds_each(1, options.messages // 10, options.rounds)
        print(
            f"One reply: a bare worker {bare * 1e3:.1f} ms, "
            f"over HTTP {http * 1e3:.1f} ({(http - bare) * 1e3:+.1f})"
        )
        stop.set()
        await working


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--messages", type=int, default=500, help="in each round; at least 10")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    turns = (turn for dialogue in read_dialogues(options.dialogues) for turn in dialogue.turns)
    lines = list(dict.fromkeys(filter(str.strip, turns)))
    if len(lines) < (needed := (options.rounds + 1) * options.messages * 1.1):
        sys.exit(f"That needs {needed:,.0f} different turns, and the file has {len(lines):,}")
    with TemporaryDirectory() as folder:
        asyncio.run(_measure(Path(folder), lines, options))


if __name__ == "__main__":
    main()
