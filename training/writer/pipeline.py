"""From a novel to a scored writer."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from training.data.vectors import Vectors, learn_vectors
from training.writer.fit import Step, accuracy, fit, share_of
from training.writer.lexicon import unit_vectors
from training.writer.model import Writer
from training.writer.novel import Novel, paragraphs_of

_VOCABULARY = 10_000
_VECTORS_SHARE = 0.3  # of the time that is left


@dataclass(frozen=True)
class Job:
    novel: Novel
    device: torch.device
    vectors: Vectors | None = None
    deadline: float = math.inf
    """When fitting stops, on the clock of `time.monotonic`."""
    width: int = 256


def train_writer(
    job: Job, say: Callable[[str], None], report: Callable[[Step], None]
) -> tuple[Writer, dict[str, float]]:
    """The writer, and its scores on the test part."""
    torch.manual_seed(0)
    novel, source = job.novel, job.vectors
    say(f"Training on {len(novel.train):,} words; twice {len(novel.test):,} more are held out.")
    if source is None:
        say("Learning word vectors.")
        seconds = _VECTORS_SHARE * (job.deadline - time.monotonic())
        source = learn_vectors(paragraphs_of(novel.train), seconds=seconds)
    words = novel.commonest(_VOCABULARY)
    vectors, found = unit_vectors(words, source)
    if job.vectors is not None:
        say(f"The file has vectors for {found:,} of {len(words):,} words; the rest are random.")
    writer = Writer(words, vectors, job.width).to(job.device)
    fit(writer, writer.encode(novel.train), writer.encode(novel.valid), job.deadline, report)
    test = writer.encode(novel.test)
    return writer, {"accuracy": accuracy(writer, test), "baseline": share_of(0, test)}
