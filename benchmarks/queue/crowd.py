"""People who write to the bot, and the figures of what they get."""

import asyncio
import itertools
import os
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence

from benchmarks.queue.rig import Rig

Row = dict[str, object]
_IN_FLIGHT, _BATCH = 400, 100  # a batch is what one Telegram poll can bring
_PATIENCE_SECONDS = 120


class Crowd:
    """Each person waits for an answer before writing again, so that no messages are merged."""

    def __init__(self, say: Callable[[Sequence[tuple[int, str]]], Awaitable[None]]) -> None:
        self._say, self._numbers = say, itertools.count()
        self._asked: dict[int, tuple[str, float]] = {}
        self._heard = asyncio.Event()
        self._delays: list[float] = []

    def hear(self, person: int, text: str) -> None:
        """Only the echo of the person's own message counts as its answer."""
        if person in self._asked and text == self._asked[person][0]:
            self._delays.append(time.perf_counter() - self._asked.pop(person)[1])
            self._heard.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not condition():
                self._heard.clear()
                await self._heard.wait()

    async def _write(self, people: Sequence[int], at: float) -> None:
        await self._until(
            lambda: (
                len(self._asked) + len(people) <= _IN_FLIGHT
                and self._asked.keys().isdisjoint(people)
            )
        )
        lines = [(p, f"What did you think of film {next(self._numbers)} today?") for p in people]
        self._asked.update({person: (text, at) for person, text in lines})
        await self._say(lines)

    async def flood(self, people: Iterator[int], count: int) -> None:
        """Any `_BATCH` people in a row must differ."""
        for done in range(0, count, _BATCH):
            batch = list(itertools.islice(people, min(_BATCH, count - done)))
            await self._write(batch, time.perf_counter())
        await self._until(lambda: not self._asked)
        self._delays.clear()

    async def throughput(self, rig: Rig, people: Iterator[int], count: int) -> Row:
        """`limit_per_s` is the rate at which the busiest process, or all the cores, are full."""
        before, started = rig.cpu_seconds(), time.perf_counter()
        await self.flood(people, count)
        seconds = time.perf_counter() - started
        costs = {name: (used - before[name]) / count for name, used in rig.cpu_seconds().items()}
        bound = max(*costs.values(), sum(costs.values()) / len(os.sched_getaffinity(0)))
        return {
            "per_s": round(count / seconds),
            "limit_per_s": round(1 / bound),
            "cpu_us": {name: round(cost * 1e6) for name, cost in costs.items()},
        }

    async def latency(self, people: Iterator[int], count: int, per_second: float) -> Row:
        """Arrivals are random, and timed from when they were due, so that a stall counts whole."""
        rng, due = random.Random(0), time.perf_counter()
        for person in itertools.islice(people, count):
            due += rng.expovariate(per_second)
            await asyncio.sleep(due - time.perf_counter())
            await self._write([person], due)
        await self._until(lambda: not self._asked)
        delays, self._delays = sorted(self._delays), []
        ranks = {"median_ms": count // 2, "p99_ms": count * 99 // 100, "worst_ms": -1}
        return {name: round(delays[rank] * 1000, 1) for name, rank in ranks.items()}
