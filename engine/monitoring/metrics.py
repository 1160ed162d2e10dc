"""The metrics: what this process has done, and what is read from the store.

A label is a platform's or a checkpoint's name, never a user's.
"""

import collections
import time
from collections.abc import Mapping
from typing import get_args

from prometheus_client import Counter, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from engine.queue.messages import SOURCES, Envelope, Outcome
from engine.queue.store.base import ACCOUNTS, Store
from engine.queue.switch import ModelSelector

disable_created_metrics()  # type: ignore[no-untyped-call]
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2.5, 5, 10, 30, 60, 300, 3600)
_SIZES = [2**power for power in range(11)]

BATCH_SIZE = Histogram("backchat_batch_size", "Chats answered at once", ["model"], buckets=_SIZES)
BATCH_SECONDS = Histogram(
    "backchat_batch_seconds", "The model's time for a batch", ["model"], buckets=_SECONDS
)
MODEL_ERRORS = Counter("backchat_model_errors", "Messages on which the model raised", ["model"])
ANSWER_LATENCY = Histogram(
    "backchat_answer_latency_seconds",
    "From a message's arrival until the model has its answer",
    ["model"],
    buckets=_SECONDS,
)
DELIVERY_LATENCY = Histogram(
    "backchat_delivery_latency_seconds",
    "From a message's arrival until its answer is sent",
    ["platform"],
    buckets=_SECONDS,
)
_OLDEST_TICKETS = 32  # a chat that is partly answered gets a new ticket, for an older message


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"backchat_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


async def _queues(store: Store) -> list[Metric]:
    depths = collections.Counter(waiting=0, unsent=0)
    heads: dict[str, list[Envelope]] = {"waiting": [], "unsent": []}
    for account in await store.read(ACCOUNTS):
        depths.update((await store.depth(account))._asdict())
        heads["waiting"] += await store.oldest_waiting(account, _OLDEST_TICKETS)
        heads["unsent"] += await store.outbox(account, (), 1)
    now = time.time()
    ages = {queue: max([0, *(now - head.at for head in found)]) for queue, found in heads.items()}
    return [
        _gauge("queue_depth", "Messages waiting for a worker, and replies unsent", "queue", depths),
        _gauge("queue_age_seconds", "How long the first in line has waited", "queue", ages),
    ]


async def _outcomes(store: Store) -> list[Metric]:
    counts = collections.Counter(await store.counts())
    dropped = CounterMetricFamily("backchat_dropped", "Messages not answered", labels=["reason"])
    for reason in get_args(Outcome):
        if reason not in ("answered", "ignored"):
            dropped.add_metric([reason], counts[reason])
    replies = CounterMetricFamily(
        "backchat_replies", "Replies by what gave them", labels=["source"]
    )
    for source, count in (dict.fromkeys(SOURCES, 0) | await store.sources()).items():
        replies.add_metric([source], count)
    return [
        CounterMetricFamily("backchat_received", "Messages meant for a bot", counts["received"]),
        CounterMetricFamily("backchat_answered", "Messages answered", counts["answered"]),
        CounterMetricFamily("backchat_ignored", "Messages only overheard", counts["ignored"]),
        dropped,
        replies,
    ]


async def _models(selector: ModelSelector) -> list[Metric]:
    default, workers = await selector.default(), await selector.workers()
    shares = {run.name: run.share for worker in workers for run in worker.training}
    return [
        _gauge("default_model", "The default checkpoint", "model", {default.name: 1}),
        GaugeMetricFamily("backchat_workers", "Live workers", len(workers)),
        _gauge("training_progress", "A training run's share that is done", "model", shares),
    ]


async def store_metrics(store: Store) -> list[Metric]:
    """These are the same in every process."""
    return [*await _queues(store), *await _outcomes(store), *await _models(ModelSelector(store))]
