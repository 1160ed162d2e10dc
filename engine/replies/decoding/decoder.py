"""Decodes a batch of contexts, each by its own method, to the best reply that it accepts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import torch

from engine.checkpoints.checkpoint import Checkpoint
from engine.replies.decoding.batch import SHORTEST_SOURCE, bucket
from engine.replies.decoding.beam import beam_search
from engine.replies.decoding.choice import Draw
from engine.replies.decoding.lanes import in_lanes
from engine.replies.decoding.options import Method, Options
from engine.replies.decoding.ranking import beam_score, by_rank
from engine.replies.decoding.sampling import Candidate, sample


@dataclass(frozen=True)
class Task:
    turns: Sequence[str]
    options: Options
    seed: int | None = None
    accepts: Callable[[str], bool] | None = None
    """When given, it judges each candidate's text, and cut-off candidates are dropped."""


def method_for(options: Options, checkpoint: Checkpoint) -> Method:
    method = options.decode or checkpoint.manifest.decode or "rank"
    return "sample" if method == "rank" and not checkpoint.manifest.has_prior else method


def _draw(task: Task, method: Method) -> Draw:
    if method == "greedy":
        return Draw()
    options = task.options
    if method == "beam":
        return Draw(options.beam_width)
    count = options.candidates if method == "rank" or task.accepts else 1
    return Draw(count, options.temperature, options.top_k, options.top_p, task.seed)


def propose(
    checkpoint: Checkpoint, method: Method, orders: Sequence[tuple[Sequence[int], Draw]]
) -> list[list[Candidate]]:
    """The candidates for each source. For `beam`, a draw's count is the width."""
    model, graphs = checkpoint.fast_model, checkpoint.graphs
    length, ranked = checkpoint.manifest.text.reply_tokens, method == "rank"

    def work(part: Sequence[tuple[Sequence[int], Draw]]) -> list[list[Candidate]]:
        sources, draws = zip(*part, strict=True)
        if method == "beam":
            return beam_search(model, sources, [draw.count for draw in draws], length, graphs)
        return sample(model, sources, draws, length, ranked, graphs)

    if graphs.fixed_shapes:
        return work(orders)
    return in_lanes(work, orders, max(draw.count for _, draw in orders) * (1 + ranked))


def _best_first(
    candidates: list[Candidate],
    method: Method,
    options: Options,
    text: Callable[[Sequence[int]], str],
) -> Iterator[str]:
    if method == "rank":
        return by_rank(candidates, options, text)
    if method == "beam":
        candidates = sorted(candidates, key=lambda candidate: -beam_score(candidate, options))
    return (text(candidate.tokens) for candidate in candidates)


def decode(checkpoint: Checkpoint, tasks: Sequence[Task]) -> list[str | None]:
    """None where a task accepted no candidate."""
    replies: list[str | None] = [None] * len(tasks)
    by_method: dict[Method, list[int]] = defaultdict(list)
    for index, task in enumerate(tasks):
        by_method[method_for(task.options, checkpoint)].append(index)
    for method, indexes in by_method.items():
        part = [tasks[index] for index in indexes]
        orders = [(checkpoint.source(task.turns), _draw(task, method)) for task in part]
        proposed = propose(checkpoint, method, orders)
        for index, task, candidates in zip(indexes, part, proposed, strict=True):
            whole = [c for c in candidates if c.finished or not task.accepts]
            texts = _best_first(whole, method, task.options, checkpoint.tokenizer.decode)
            replies[index] = next(filter(task.accepts, texts) if task.accepts else texts, None)
    return replies


def capture_graphs(checkpoint: Checkpoint, options: Options, batch_size: int) -> None:
    """Decode each shape of batch once. A graph that this misses is captured on first use."""
    if not checkpoint.graphs.fixed_shapes:
        return
    method, words = method_for(options, checkpoint), checkpoint.source(["What did you do? 你呢？"])
    draw, text = _draw(Task((), options, accepts=bool), method), checkpoint.manifest.text
    lengths = {max(SHORTEST_SOURCE, bucket(n + 1)) for n in range(text.context_tokens)}
    # The largest first, so that the others fit in its scratch memory.
    for size, length in sorted(product({bucket(n + 1) for n in range(batch_size)}, lengths))[::-1]:
        with suppress(torch.OutOfMemoryError):  # a worker would halve such a batch
            propose(checkpoint, method, [((words * length)[-length:], draw)] * size)
