"""Decodes a batch of contexts, each by its own method, to the best reply that it accepts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from engine.checkpoints.checkpoint import Checkpoint
from engine.decoding.beam import beam_search
from engine.decoding.options import Method, Options
from engine.decoding.ranking import beam_score, log_priors, rank_score
from engine.decoding.sampling import Candidate, Draw, sample
from engine.model.seq2seq import pad
from engine.text.dullness import is_dull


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
    count = options.candidates if method == "rank" or task.accepts else 1
    return Draw(count, options.temperature, options.top_k, options.top_p, task.seed)


def _propose(
    checkpoint: Checkpoint, tasks: Sequence[Task], methods: Sequence[Method]
) -> dict[int, list[Candidate]]:
    model, length = checkpoint.model, checkpoint.manifest.text.reply_tokens
    found: dict[int, list[Candidate]] = {}
    for searching in {method == "beam" for method in methods}:
        part = [i for i, method in enumerate(methods) if (method == "beam") == searching]
        state = model.encode(
            pad([checkpoint.source(tasks[i].turns) for i in part]).to(model.device)
        )
        if searching:
            lists = beam_search(model, state, [tasks[i].options.beam_width for i in part], length)
        else:
            lists = sample(model, state, [_draw(tasks[i], methods[i]) for i in part], length)
        found.update(zip(part, lists, strict=True))
    return found


@torch.inference_mode()
def decode(checkpoint: Checkpoint, tasks: Sequence[Task]) -> list[str | None]:
    """None where a task accepted no candidate."""
    methods = [method_for(task.options, checkpoint) for task in tasks]
    proposed, text = _propose(checkpoint, tasks, methods), checkpoint.tokenizer.decode
    for i, task in enumerate(tasks):
        if task.accepts:
            proposed[i] = [c for c in proposed[i] if c.finished and task.accepts(text(c.tokens))]
    ranked = [c.tokens for i, method in enumerate(methods) if method == "rank" for c in proposed[i]]
    priors = log_priors(checkpoint.model, ranked) if ranked else {}

    def best(candidates: list[Candidate], method: Method, options: Options) -> Candidate:
        if method == "rank":
            return max(
                candidates,
                key=lambda c: rank_score(c, priors[c.tokens], options, is_dull(text(c.tokens))),
            )
        if method == "beam":
            return max(candidates, key=lambda c: beam_score(c, options))
        return candidates[0]

    return [
        text(best(proposed[i], methods[i], task.options).tokens) if proposed[i] else None
        for i, task in enumerate(tasks)
    ]
