"""One contender's process: `python -m benchmarks.peers.runner MODULE`, spoken to in JSON lines.

A contender's module has `choices`, `parameters`, `decoder` and, if it trains, `train`. Trainers
own their loops, so they are paused from inside, by the call that they make after each step.
"""

import gc
import importlib
import json
import os
import sys
import time
from contextlib import suppress
from types import ModuleType
from typing import Any, TextIO

from benchmarks.peers.job import Job, Setting


class Stopped(BaseException):
    """Unwinds a contender's loop, past any `except Exception` in it."""


class Channel:
    def __init__(self, answers: TextIO) -> None:
        self._answers = answers

    def say(self, answer: Any) -> None:
        print(json.dumps(answer), file=self._answers, flush=True)

    def hear(self) -> Any:
        return json.loads(sys.stdin.readline() or sys.exit())


class Stopwatch:
    """Lets the work go on for as many seconds as it is told to, and answers with its rate."""

    def __init__(self, channel: Channel, device: str, greeting: Any = None) -> None:
        self._channel, self._device, self._greeting = channel, device, greeting
        self._started, self._deadline, self._done = 0.0, 0.0, 0.0

    def tick(self, amount: float) -> None:
        self._done += amount
        if time.perf_counter() < self._deadline:
            return
        if self._device == "cuda":
            sys.modules["torch"].cuda.synchronize()
        elapsed = time.perf_counter() - self._started
        self._channel.say(self._done / elapsed if self._started else self._greeting)
        if (seconds := self._channel.hear()) is None:
            raise Stopped
        self._started, self._done = time.perf_counter(), 0.0
        self._deadline = self._started + seconds


def _train(contender: ModuleType, job: Job, setting: Setting, channel: Channel) -> None:
    # A round holds few batches, of unlike lengths, so pairs are counted at the mean length.
    pairs = job.pairs()
    tokens_a_pair = sum(len(source) + len(reply) for source, reply in pairs) / len(pairs)
    del pairs
    watch = Stopwatch(channel, job.device)
    contender.train(job, setting, lambda tokens: watch.tick(tokens / tokens_a_pair))
    raise RuntimeError("Training ended by itself")


def _decode(contender: ModuleType, job: Job, setting: Setting, channel: Channel) -> None:
    batches, decode = job.sources(), contender.decoder(job, setting)
    replies = [reply for batch in batches for reply in decode(batch)]
    watch = Stopwatch(channel, job.device, replies)
    while True:
        watch.tick(len(replies))
        for batch in batches:
            decode(batch)


def main(module: str) -> None:
    # Whatever a library prints must not be taken for an answer.
    channel = Channel(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    contender = importlib.import_module(module)
    while True:
        order, fields, *arguments = channel.hear()
        job = Job(**fields)
        if order in ("train", "decode"):
            with suppress(Stopped):
                (_train if order == "train" else _decode)(contender, job, *arguments, channel)
            gc.collect()
            channel.say(None)
        else:
            channel.say(getattr(contender, order)(job, *arguments))


if __name__ == "__main__":
    main(sys.argv[1])
