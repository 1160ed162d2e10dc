"""backchat, through the code that `backchat train` and a worker run, at its defaults."""

import math
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers.job import CHECKPOINT, CLIP, DROPOUT, RATE, Decode, Ids, Job, Setting, Tick
from engine.backends.device import keep_freed_memory, pick_device
from engine.backends.draws import Draw
from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import Checkpoint, load
from engine.model.seq2seq import Seq2Seq
from engine.replies.decoding.decoder import propose
from training.data.pairs import Indexes, Pairs
from training.loop.process_group import ProcessGroup
from training.loop.replying import Replying
from training.loop.trainer import Trainer
from training.recipes import automatic, combine, read_recipe
from training.recipes.config import Recipe
from training.scoring.likelihood import HeldOut


def recipe(job: Job) -> Recipe:
    shape = {"width": job.width, "encoder_layers": job.layers, "decoder_layers": job.layers}
    kind = {"layout": "classic", "cell": "gru", "attention": "general", "bridge": "joined"}
    endless = {"epochs": 1e6, "validations": 1, "schedule": "constant", "batch": job.batch}
    adam = {"optimizer": "adam", "rate": RATE, "clip": CLIP, "weight_decay": 0}
    reference = {
        "model": {**kind, **shape, "heads": 1},
        "train": {**adam, "dropout": DROPOUT, "word_dropout": 0},
    }
    shipped = automatic(100_000, job.device == "cuda", False), read_recipe("default")
    return combine(
        *(shipped if job.shipped else [reference]),
        {
            "text": {"context_turns": 1, "context_tokens": 32, "reply_tokens": 32},
            "data": {"blank_context": 0, "short_context": 0},
            "train": endless,
        },
    )


def _start(job: Job) -> Checkpoint:
    torch.set_num_threads(job.threads)
    return load(Catalog(Path(job.folder)), CHECKPOINT, pick_device(job.device))


def choices(job: Job, task: str) -> dict[str, list[object]]:
    return {}


def parameters(job: Job) -> int:
    return Catalog(Path(job.folder)).manifest(CHECKPOINT).parameters


def train(job: Job, setting: Setting, tick: Tick) -> None:
    class Timed(Trainer):
        def _step(self, batch: Indexes) -> None:
            super()._step(batch)
            tick(int((pairs.end[batch] - pairs.context[batch]).sum()))

    keep_freed_memory()
    tokenizer, plan = _start(job).tokenizer, recipe(job)
    group = ProcessGroup(pick_device(job.device))
    turns = [turn for pair in job.pairs() for turn in pair]
    starts = np.cumsum([0, *map(len, turns)])
    context, reply, end = starts[:-1:2], starts[1::2], starts[2::2]
    pairs = Pairs(np.concatenate(turns).astype(np.int32), context, context, reply, end)
    model = Seq2Seq(plan.model, job.vocabulary, plan.train.dropout).to(group.device)
    objective = Replying(model, tokenizer, pairs, HeldOut(pairs.sample(8), tokenizer), plan)
    trainer = Timed(objective, plan.train, group)
    trainer.run(math.inf, lambda _: None, lambda: None, lambda: False)


def decoder(job: Job, setting: Setting) -> Decode:
    model = LoadedModel.of(_start(job))
    greedy = Draw()

    def decode(sources: list[Ids]) -> list[Ids]:
        found = propose(model, "greedy", [(source, greedy) for source in sources])
        return [list(reply.tokens) for (reply,) in found]

    return decode
