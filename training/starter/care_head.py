"""Fits the care head over the finished encoder, so that it ignores how a line is written.

Lines of crisis are mostly typed carelessly and harmless ones often formally. Left to itself, the
head takes a full stop for a sign that all is well.
"""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.backends.base import Floats
from engine.backends.loaded import LoadedModel
from engine.model.config import CARE_LABELS
from engine.replies.care_head import BUCKETS, word_buckets
from training.starter.care_loss import SMALL_TALK, care_loss
from training.starter.matching import examples_of
from training.starter.noise import careless, formal
from training.starter.talk import Talk

_SMALL_TALK_LINES, _CHUNK, _BATCH = 24_000, 1024, 512
_MEANS_SHARE, _WORDS_SHARE = 0.6, 0.4
_WORDS_SCALE = 3.0


class Lines(NamedTuple):
    means: Tensor  # [N, H]
    buckets: Tensor  # [N, words]; BUCKETS at padding
    targets: Tensor  # [N, targets]


def _lines(model: LoadedModel, rows: Sequence[tuple[str, Sequence[int]]]) -> Lines:
    tokenizer = model.checkpoint.turn_tokenizer
    turns = [tokenizer.encode_turn(text) for text, _ in rows]
    means = [model.backend.turn_means(turns[n : n + _CHUNK]) for n in range(0, len(turns), _CHUNK)]
    buckets = [torch.tensor(word_buckets(tokenizer, turn)) for turn in turns]
    targets = torch.tensor([each for _, each in rows])
    return Lines(
        torch.from_numpy(np.concatenate(means)), pad_sequence(buckets, True, BUCKETS), targets
    )


def care_lines(model: LoadedModel, talk: Talk) -> tuple[Lines, Lines]:
    """People's lines with their two targets; and replies, with whether they are cheerful."""
    rng = random.Random(0)
    lines = list({(r.choices[-1][0], (r.label, r.new_subject)): 0 for r in examples_of(talk)[0]})
    small_talk = [line for line in lines if line[1][0] == SMALL_TALK]
    rows = [
        (rng.choice([careless(text), formal(text, rng)]), targets)
        for text, targets in rng.sample(small_talk, min(len(small_talk), _SMALL_TALK_LINES))
    ]
    for text, targets in (line for line in lines if line[1][0] != SMALL_TALK):
        rows += [(careless(text), targets), (formal(text, rng), targets)]
    tones = [(line.text, [int(line.kind == "cheerful")]) for line in talk.tones]
    return _lines(model, rows), _lines(model, tones)


def _fit(
    lines: Lines, outputs: int, loss: Callable[[Tensor, Tensor], Tensor], steps: int
) -> dict[str, Tensor]:
    """The parts learn apart. Together, the words would learn only what the encoder misses."""
    means = torch.zeros(lines.means.shape[1], outputs, requires_grad=True)
    words = torch.zeros(BUCKETS + 1, outputs, requires_grad=True)
    biases = torch.zeros(2, outputs, requires_grad=True)
    scales = _WORDS_SCALE / (lines.buckets < BUCKETS).sum(1, keepdim=True).sqrt()

    def from_means(rows: Tensor) -> Tensor:
        return lines.means[rows] @ means + biases[0]

    def from_words(rows: Tensor) -> Tensor:
        sums = functional.embedding_bag(lines.buckets[rows], words, mode="sum", padding_idx=BUCKETS)
        return sums * scales[rows] + biases[1]

    for logits, rate, count in ((from_means, 6e-3, 3 * steps), (from_words, 3e-2, steps)):
        optimizer = torch.optim.AdamW([means, words, biases])
        for step in range(count):
            optimizer.param_groups[0]["lr"] = rate * (1 - step / count)
            rows = torch.randint(len(lines.means), (_BATCH,))
            loss(logits(rows), lines.targets[rows]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            optimizer.zero_grad()
    return {
        "means": _MEANS_SHARE * means,
        "words": _WORDS_SHARE * _WORDS_SCALE * words[:-1],
        "bias": _MEANS_SHARE * biases[0] + _WORDS_SHARE * biases[1],
    }


def fit_care_head(said: Lines, replies: Lines) -> dict[str, Floats]:
    torch.manual_seed(0)
    binary = functional.binary_cross_entropy_with_logits
    care = _fit(said, len(CARE_LABELS), lambda logits, both: care_loss(logits, *both.T), 1500)
    tone = _fit(replies, 1, lambda logits, cheerful: binary(logits, cheerful.float()), 150)
    return {key: torch.cat([care[key], tone[key]], -1).detach().numpy() for key in care}
