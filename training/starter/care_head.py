"""Fits the care head anew over the finished encoder, so that it ignores how a line is written.

Lines of crisis are mostly typed carelessly and harmless ones often formally. Left to itself, the
head takes a full stop for a sign that all is well.
"""

import random
import re

import numpy as np
import torch
from torch import Tensor

from engine.backends.loaded import LoadedModel
from training.starter.care_loss import SMALL_TALK, care_loss
from training.starter.matching import examples_of
from training.starter.talk import Talk

_SMALL_TALK_LINES, _CHUNK = 30_000, 1024
_STEPS, _BATCH, _RATE = 6000, 512, 4e-3
_CONTRACTION = re.compile(r"\b((?:ca|do|wo|did|does|is|was|could|would)n(?=t\b)|i(?=m\b|ve\b))")


def careless(text: str) -> str:
    return re.sub("['’]", "", text).rstrip(".!。！") or text


def formal(text: str, rng: random.Random) -> str:
    text = _CONTRACTION.sub(r"\1'", text)
    stop = rng.choice("...!" if text.isascii() else "。。。！")
    return text + stop if text[-1].isalnum() else text


def care_features(model: LoadedModel, talk: Talk) -> tuple[Tensor, Tensor]:
    """Mean states, [N, H], and their two targets, [N, 2]."""
    rng, tokenizer = random.Random(0), model.checkpoint.sentences()[1]
    lines = list({(r.choices[-1][0], r.label, r.new_subject): 0 for r in examples_of(talk)[0]})
    small_talk = [line for line in lines if line[1] == SMALL_TALK]
    rows = [
        (rng.choice([careless(text), formal(text, rng)]), *targets)
        for text, *targets in rng.sample(small_talk, min(len(small_talk), _SMALL_TALK_LINES))
    ]
    for text, *targets in (line for line in lines if line[1] != SMALL_TALK):
        rows += [(careless(text), *targets), (formal(text, rng), *targets)]
    turns = [tokenizer.encode_turn(str(row[0])) for row in rows]
    means = [model.backend.turn_means(turns[n : n + _CHUNK]) for n in range(0, len(turns), _CHUNK)]
    return torch.from_numpy(np.concatenate(means)), torch.tensor([row[1:] for row in rows])


def refit_care_head(model: LoadedModel, means: Tensor, targets: Tensor) -> None:
    torch.manual_seed(0)
    head = model.checkpoint.sentences()[0].care_head.requires_grad_()
    means, targets = means.to(head.weight.device), targets.to(head.weight.device)
    optimizer = torch.optim.AdamW(head.parameters())
    for step in range(_STEPS):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        rows = torch.randint(len(means), (_BATCH,))
        optimizer.zero_grad()
        care_loss(head(means[rows]), *targets[rows].T).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    head.requires_grad_(False)
