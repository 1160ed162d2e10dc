"""/status."""

import time
from collections import Counter
from datetime import timedelta
from typing import get_args

from bots.commands.call import CommandCall, Response
from engine.queue.messages import Outcome
from engine.queue.switch import Heartbeat


def _duration(seconds: float) -> str:
    """A run that has only just begun may report an endless time."""
    return str(timedelta(seconds=round(seconds))) if 0 <= seconds < 1e9 else "?"


def _tally(names: list[str]) -> str:
    return ", ".join(f"{name} ×{count}" for name, count in sorted(Counter(names).items()))


def _connection(call: CommandCall) -> str:
    health = call.bot.platform.health
    if not health.ok:
        problems = "; ".join(f"{part}: {reason}" for part, reason in health.problems.items())
        return call.say("status_down", problems=problems)
    if failure := health.last_failure:
        ago = _duration(time.time() - failure.at)
        return call.say("status_recovered", reason=failure.reason, ago=ago)
    return call.say("status_up")


def _latency(call: CommandCall) -> str:
    if not (seconds := sorted(call.bot.latencies)):
        return call.say("status_no_latency")
    count = len(seconds)
    median, slow = seconds[count // 2], seconds[count * 95 // 100]
    return call.say("status_latency", median=median, slow=slow, count=count)


def _training(call: CommandCall, workers: list[Heartbeat]) -> list[str]:
    runs = {run.name: run for worker in workers for run in worker.training}
    return [
        call.say("status_training", **dict(run), left=_duration(run.seconds_left))
        for run in runs.values()
    ]


async def status(call: CommandCall) -> Response:
    store, selector = call.bot.store, call.bot.selector
    workers, counts = await selector.workers(), await store.counts()
    devices = _tally([worker.device for worker in workers])
    pins = _tally([model.name for model in (await selector.pins()).values()])
    default = (await selector.default()).name
    totals = {name: counts.get(name, 0) for name in ("received", *get_args(Outcome))}
    lines = [
        _connection(call),
        call.say("status_workers", devices=devices or call.say("none")),
        call.say("status_queue", **(await store.depth(call.bot.account))._asdict()),
        _latency(call),
        call.say("status_models", default=default, pins=pins or call.say("none")),
        call.say("status_counts", **totals),
        *_training(call, workers),
    ]
    return Response("\n".join(lines))
