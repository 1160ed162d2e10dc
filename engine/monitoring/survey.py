"""The metrics that are read from the store, and so are the same in every process."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from engine.queue.messages import Envelope, Outcome
from engine.queue.store.base import ACCOUNTS, Store
from engine.queue.switch import Switchboard

_OLDEST_TICKETS = 32  # a chat that is partly answered gets a new ticket, for an older message


def gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"backchat_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


async def _queues(store: Store) -> list[Metric]:
    depths: Counter[str] = Counter(waiting=0, unsent=0)
    heads: dict[str, list[Envelope]] = {"waiting": [], "unsent": []}
    for account in await store.read(ACCOUNTS):
        depths.update((await store.depth(account))._asdict())
        heads["waiting"] += await store.oldest_waiting(account, _OLDEST_TICKETS)
        heads["unsent"] += await store.outbox(account, (), 1)
    now = time.time()
    ages = {queue: max([0, *(now - head.at for head in found)]) for queue, found in heads.items()}
    return [
        gauge("queue_depth", "Messages waiting for a worker, and replies unsent", "queue", depths),
        gauge("queue_age_seconds", "How long the first in line has waited", "queue", ages),
    ]


async def _outcomes(store: Store) -> list[Metric]:
    counts = Counter(await store.counts())
    dropped = CounterMetricFamily("backchat_dropped", "Messages not answered", labels=["reason"])
    for reason in get_args(Outcome):
        if reason != "answered":
            dropped.add_metric([reason], counts[reason])
    return [
        CounterMetricFamily("backchat_received", "Messages meant for a bot", counts["received"]),
        CounterMetricFamily("backchat_answered", "Messages answered", counts["answered"]),
        dropped,
    ]


async def _models(switchboard: Switchboard) -> list[Metric]:
    default, workers = await switchboard.default(), await switchboard.workers()
    shares = {run.name: run.share for worker in workers for run in worker.training}
    return [
        gauge("default_model", "The default checkpoint", "model", {default.name: 1}),
        GaugeMetricFamily("backchat_workers", "Live workers", len(workers)),
        gauge("training_progress", "A training run's share that is done", "model", shares),
    ]


async def survey(store: Store) -> list[Metric]:
    return [*await _queues(store), *await _outcomes(store), *await _models(Switchboard(store))]
