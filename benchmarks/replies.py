"""What users feel: the starter, text in and text out, with the default decoding.

python -m benchmarks.replies DIALOGUES [--device cuda] [--messages N]
"""

import argparse
import asyncio
import itertools
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from engine.backends.hardware import tune_for_talking

tune_for_talking()  # as `backchat run` does

# ruff: noqa: E402
from benchmarks.queue.rig import Rig, open_rig
from engine.checkpoints.catalog import STARTER
from engine.queue.messages import ChatKey, Message
from engine.queue.store import open_store
from engine.queue.store.base import Store
from engine.queue.switch import ModelRef, ModelSelector
from engine.replies.responder import Request
from engine.settings import Settings
from engine.worker.loop import Worker
from training.data.dialogues import Dialogue, read_dialogues

_ACCOUNT = "telegram:1"


class Talkers:
    """Chats that each write again as soon as they are answered, so that the worker never rests."""

    def __init__(self, store: Store, lines: Iterator[str], chats: int) -> None:
        self._store, self._lines, self._ids = store, lines, itertools.count()
        self._due = [ChatKey("telegram", "1", str(chat)) for chat in range(chats)]
        self.heard: list[float] = []

    def _message(self, chat: ChatKey) -> Message:
        fields = {"author": "telegram:1", "text": next(self._lines), "at": time.time()}
        return Message(chat=chat, id=str(next(self._ids)), **fields)

    async def keep_talking(self) -> None:
        while True:
            await self._store.accept([self._message(chat) for chat in self._due])
            await self._store.wait(_ACCOUNT, 1)
            replies = await self._store.outbox(_ACCOUNT, (), 1000)
            await self._store.settle([(reply, "answered") for reply in replies])
            self._due = [reply.chat for reply in replies]
            self.heard += [time.perf_counter()] * len(replies)

    async def rate(self, replies: int) -> float:
        """Counted from the end of one batch to the end of another."""
        marks = []
        for more in (1, replies):
            wanted = len(self.heard) + more
            while len(self.heard) < wanted:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            marks.append((len(self.heard), self.heard[-1]))
        (first, started), (last, ended) = marks
        return (last - first) / (ended - started)


async def _one_at_a_time(worker: Worker, dialogues: list[Dialogue]) -> None:
    checkpoint, options, times = await worker.models.get(ModelRef()), Settings().options, []
    for seed, dialogue in enumerate(dialogues[:200]):
        request = Request(dialogue.turns[: 1 + 2 * (seed % 2)], options, seed)
        started = time.perf_counter()
        (answer,) = worker.responder.respond(checkpoint, [request])
        if answer.source != "book":
            times.append(1000 * (time.perf_counter() - started))
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"One reply: median {median:.1f} ms, 95th percentile {slow:.1f} ms")


async def _measure(rig: Rig, dialogues: list[Dialogue], messages: int | None) -> None:
    settings, stop = Settings(), asyncio.Event()
    async with open_store(settings) as store, asyncio.TaskGroup() as parts:
        started, worker = time.perf_counter(), Worker(store, settings)
        await worker.start()
        print(f"Ready on {worker.models.device} in {time.perf_counter() - started:.1f} s")
        await _one_at_a_time(worker, dialogues)
        batch = worker.models.batch_size
        lines = itertools.cycle(turn for dialogue in dialogues for turn in dialogue.turns)
        talkers = Talkers(store, lines, 4 * batch)
        parts.create_task(worker.run(stop))
        talking = parts.create_task(talkers.keep_talking())
        for _ in range(4):
            rate = await talkers.rate((messages or 40 * batch) // 4)
            memory = rig.resident_mb("driver")
            print(f"Busy: {rate:,.0f} replies/s; {memory:.0f} MB after {len(talkers.heard):,}")
        catalog = worker.models.catalog
        shutil.copytree(catalog.folder(STARTER), catalog.folder("other"))
        started, first = time.perf_counter(), len(talkers.heard) - 1
        await ModelSelector(store).set_default("other")
        took = time.perf_counter() - started
        await talkers.rate(batch)
        gap = max(b - a for a, b in itertools.pairwise(talkers.heard[first:]))
        print(f"A switch while busy: {took:.1f} s; the longest wait between batches {gap:.2f} s")
        talking.cancel()
        stop.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--decode", default="")
    parser.add_argument("--messages", type=int, help="by default, forty batches")
    options = parser.parse_args()
    with open_rig() as rig:
        os.environ.update(BACKCHAT_DEVICE=options.device, BACKCHAT_DECODE=options.decode)
        asyncio.run(_measure(rig, read_dialogues(options.dialogues), options.messages))


if __name__ == "__main__":
    main()
