"""From a corpus to a published checkpoint, through a run that can be interrupted and resumed."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from engine.backends.device import is_out_of_memory, with_halving
from engine.backends.draws import Draw
from engine.backends.pytorch.backend import TorchBackend
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import parse_tokenizer
from engine.checkpoints.manifest import Manifest
from engine.checkpoints.publishing import publish
from engine.checkpoints.voice import VoiceBank
from engine.errors import BackchatError
from engine.model.seq2seq import Seq2Seq
from engine.settings import Settings
from engine.text.blocklist import Blocklist
from engine.text.tokenizer import PAD, Tokenizer
from training.data.corpus import Corpus, CorpusFiles, gather
from training.data.pairs import Pairs
from training.loop.objective import Objective
from training.loop.process_group import ProcessGroup
from training.loop.progress import Progress
from training.loop.replying import Replying
from training.loop.trainer import Trainer
from training.recipes import Sections
from training.recipes.config import Recipe
from training.runs.planning import Planner
from training.runs.progress_log import progress_log
from training.runs.report import write_report
from training.runs.run import Plan, Run
from training.scoring.likelihood import HeldOut
from training.scoring.shortfalls import (
    COLLAPSED,
    LIKE_A_UNIGRAM,
    bank_has_collapsed,
    far_narrower,
    is_like_a_unigram,
    mostly_one,
)

_VALID_PAIRS = 3000  # enough to tell two checkpoints apart
_COLLAPSE_PROMPTS = 64


@dataclass(frozen=True)
class RunSpec:
    """What to train."""

    name: str
    corpus: Corpus | CorpusFiles
    """A resumed run does not read it."""
    recipe: Sections
    parent: str | None = None
    """A checkpoint, `none`, or None to decide by the corpus's size."""
    deadline: float = math.inf
    """On the monotonic clock."""
    resume: bool = False
    request: dict[str, str] = field(default_factory=dict)


_Start = tuple[Plan, dict[str, Any], Tokenizer]
"""What training starts from: the plan, the saved state and the tokenizer."""


@contextmanager
def _interruption() -> Iterator[Callable[[], bool]]:
    """Ctrl-C and SIGTERM ask for a stop, so that the current step can be finished and saved."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(n, lambda number, _: received.append(number)) for n in numbers]
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        advice = "free some, or choose a smaller model or batch"
        raise BackchatError(f"Out of memory; {advice}") from None


def _read_start(run: Run) -> _Start:
    plan, saved = run.read()
    return plan, saved, parse_tokenizer(run.tokenizer.read_bytes(), plan.recipe.text)


def _resume_or_plan(
    spec: RunSpec, run: Run, settings: Settings, group: ProcessGroup, say: Callable[[str], None]
) -> _Start:
    if run.can_resume:
        plan, saved, _ = start = _read_start(run)
        if spec.resume:
            for key, value in spec.request.items():
                if plan.request.get(key) != value:
                    raise BackchatError(f"{key} differs from the interrupted run's; leave it out")
            return start
        if "progress" in saved:
            raise BackchatError(
                f"A run named {run.name!r} was interrupted; add --resume to go on with it, "
                f"or discard it with `backchat models remove {run.name}`"
            )
    run.start()
    if isinstance(corpus := spec.corpus, CorpusFiles):
        if not corpus.paths:
            raise BackchatError(
                f"No run named {run.name!r} was interrupted; name the files to train on"
            )
        corpus = gather(corpus, run.scratch)
    for note in corpus.notes:
        say(note)
    planner = Planner(Catalog(settings.models), Blocklist.load(settings.blocklist), say)
    recipe, provenance, model, tokenizer = planner.plan(
        run, corpus, spec.recipe, spec.parent, group.device.type == "cuda", spec.deadline
    )
    run.write(saved := {"model": model.state_dict()})
    budget = spec.deadline - time.monotonic()
    plan = Plan(recipe=recipe, provenance=provenance, request=spec.request, budget=budget)
    run.commit(plan)
    return plan, saved, tokenizer


def fit(
    objective: Objective[Any],
    run: Run,
    plan: Plan,
    saved: dict[str, Any],
    group: ProcessGroup,
    say: Callable[[str], None],
) -> Progress:
    """Train from the run's last save to its end, and leave the best weights in the model."""
    objective.model.load_state_dict(saved["model"])
    trainer = Trainer(objective, plan.recipe.train, group)
    if "progress" in saved:
        trainer.load_state_dict(saved)
    progress = trainer.progress
    with _interruption() as interrupted:
        if not group.leads:
            trainer.run(plan.budget, lambda _: None, interrupted=interrupted)
            return progress
        resumed = f", from step {progress.steps:,}" if progress.steps else ""
        say(f"Training on {group.device}{resumed}.")
        with progress_log(run, progress) as report:
            trainer.run(plan.budget, report, lambda: run.save(trainer.state_dict()), interrupted)
    objective.model.load_state_dict(trainer.best_weights)
    return progress


@torch.no_grad()
def _has_collapsed(model: Seq2Seq, tokenizer: Tokenizer, recipe: Recipe, *splits: Pairs) -> bool:
    """By its greedy replies to the first split's contexts, and the next's where those are few."""
    sources: list[list[int]] = []
    human: list[str] = []
    for split in splits:
        if part := split.sample(_COLLAPSE_PROMPTS - len(human)):
            sources += [
                [i for i in row if i != PAD]
                for row in part.tensors(np.arange(len(part)))[0].tolist()
            ]
            human += [tokenizer.decode(reply.tolist()) for reply in part.replies()]
    backend, length = TorchBackend(model), recipe.text.reply_tokens

    def greedy(rows: int) -> list[str]:
        parts = [sources[first : first + rows] for first in range(0, len(sources), rows)]
        found = (backend.sample(part, [Draw()] * len(part), length) for part in parts)
        return [tokenizer.decode(reply.tokens) for part in found for (reply,) in part]

    replies, _ = with_halving(greedy, _COLLAPSE_PROMPTS)
    as_served = recipe.publish.decode in ("greedy", "beam")
    return mostly_one(replies) or (as_served and far_narrower(replies, human))


def _fit_and_publish(
    run: Run, start: _Start, catalog: Catalog, group: ProcessGroup, say: Callable[[str], None]
) -> Manifest | None:
    plan, saved, tokenizer = start
    recipe, config = plan.recipe, plan.recipe.train
    model = Seq2Seq(recipe.model, len(tokenizer), config.dropout, config.word_dropout)
    pairs = Pairs.open(run.train)
    valid = HeldOut(Pairs.open(run.valid).sample(_VALID_PAIRS), tokenizer, recipe.data.buckets)
    objective = Replying(model.to(group.device), tokenizer, pairs, valid, recipe)
    progress = fit(objective, run, plan, saved, group, say)
    if not group.leads:
        return None
    if not progress.finished:
        raise BackchatError(
            f"Stopped at {progress.share:.0%}; go on: backchat train --name {run.name} --resume"
        )
    best, unigram = progress.best, valid.unigram_perplexity(pairs)
    if not best or (progress.setbacks and best.perplexity >= unigram):
        run.clear()
        raise BackchatError("Training diverged before it learned anything; lower train.rate")
    training = recipe.model_dump(mode="json", include={"data", "train"}) | {
        "device": group.device.type,
        "steps": progress.steps,
        "pairs_seen": progress.pairs,
        "seconds": round(progress.seconds),
    }
    scores = {**best.scores, "unigram_perplexity": unigram}
    provenance = plan.provenance.model_copy(update={"training": training, "scores": scores})
    bank = VoiceBank.parse(run.bank.read_bytes()) if run.bank.exists() else None
    parts = model.eval(), tokenizer, provenance, recipe.publish.int8, bank
    manifest = publish(catalog, run.name, *parts)
    collapsed = (
        bank_has_collapsed(bank)
        if bank
        else _has_collapsed(model, tokenizer, recipe, valid.pairs, pairs)
    )
    run.clear()
    say(write_report(run, progress, model, tokenizer, valid.pairs, len(pairs)))
    if is_like_a_unigram(scores):
        say(f"Warning: {LIKE_A_UNIGRAM.format(run.name)}")
    if collapsed:
        say(f"Warning: {COLLAPSED.format(run.name)}")
    return manifest


def train(
    spec: RunSpec, settings: Settings, group: ProcessGroup, say: Callable[[str], None]
) -> Manifest | None:
    """None in every process of a group but the leader."""
    catalog, run = Catalog(settings.models), Run(settings.home, spec.name)
    catalog.check_can_publish(spec.name)
    with _within_memory(), ExitStack() as stack:
        start = None
        try:
            if group.leads:
                stack.enter_context(run.held())
                start = _resume_or_plan(spec, run, settings, group, say)
        except OSError as error:
            raise BackchatError(
                f"Cannot write to {run.folder} ({error.strerror}); make room or set BACKCHAT_HOME"
            ) from None
        group.largest([0])  # the others wait here for the leader
        return _fit_and_publish(run, start or _read_start(run), catalog, group, say)
