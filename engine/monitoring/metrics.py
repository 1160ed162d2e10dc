"""What this process has done. A label is a platform's or a checkpoint's name, never a user's."""

from prometheus_client import Counter, Histogram, disable_created_metrics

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
