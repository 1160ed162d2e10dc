"""Trains a writer on a novel, and scores it on held-out text."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.errors import BackchatError
from engine.text.split import split_words
from training.data.pairs import Indexes
from training.data.vectors import Vectors, learn_vectors
from training.loop.objective import Objective, Samples, summed_loss
from training.loop.process_group import ProcessGroup
from training.loop.progress import Progress
from training.loop.trainer import Trainer
from training.recipes.config import TrainConfig
from training.runs.progress_log import progress_bar
from training.writer.model import BREAK, CONTEXT, Writer, paragraphs_of

_MIN_WORDS, _VOCABULARY, _WIDTH = 500, 10_000, 256
_HELD_OUT_SHARE, _HELD_OUT_WORDS = 0.05, 10_000
_VALIDATION_WORDS, _SCORING_BATCH = 2_000, 256
_VECTORS_SHARE = 0.3  # of the time that is left
_TRAIN = TrainConfig(
    epochs=10 / CONTEXT,  # ten passes, since every word is a target in CONTEXT windows
    batch=32,
    optimizer="adam",
    rate=4e-3,
    weight_decay=0.01,
    dropout=0,  # the writer has its own
    word_dropout=0,
    validations=5,
)


@dataclass(frozen=True)
class Novel:
    """Each part is contiguous, because overlapping windows would leak across a random split."""

    train: list[str]
    valid: list[str]
    test: list[str]

    @classmethod
    def of(cls, paragraphs: Iterable[str]) -> "Novel":
        words = [word for paragraph in paragraphs for word in (*split_words(paragraph), BREAK)]
        if len(words) < _MIN_WORDS:
            raise BackchatError(
                f"The novel has only {len(words)} words; give a text of at least {_MIN_WORDS}"
            )
        held = min(int(len(words) * _HELD_OUT_SHARE), _HELD_OUT_WORDS)
        return cls(words[: -2 * held], words[-2 * held : -held], words[-held:])


def unit_vectors(words: Sequence[str], source: Vectors) -> tuple[Tensor, int]:
    """A row for each word, and how many of them came from `source`.

    The rest, such as the paragraph break, are random: nearly orthogonal to all others, and so
    easy to predict, though like no other word.
    """
    found, known = source.look_up(words)
    # Whitened, because word2vec's vectors crowd into a few directions, where cosines are alike.
    left, _, right = torch.linalg.svd(normalize(torch.from_numpy(known)), full_matrices=False)
    matrix = torch.randn(len(words), source.matrix.shape[1])
    matrix[found] = left @ right
    return normalize(matrix), len(found)


def _windows(ids: Tensor) -> Tensor:
    """Every word, after the words before it: [N, CONTEXT + 1]."""
    return ids.unfold(0, CONTEXT + 1, 1)


@torch.no_grad()
def accuracy(writer: Writer, ids: Tensor, stride: int = 1) -> float:
    """The share of words guessed from those before them. An unknown word is always a miss."""
    writer.eval()
    hits = [
        writer.next_scores(batch[:, :-1]).argmax(1) == batch[:, -1]
        for batch in torch.split(_windows(ids)[::stride], _SCORING_BATCH)
    ]
    return float(torch.cat(hits).float().mean())


def share_of(word: int, ids: Tensor) -> float:
    """The accuracy of always guessing one word, at the places that `accuracy` scores."""
    return float((_windows(ids)[:, -1] == word).float().mean())


class NextWord(Objective[Writer]):
    """Every place in a window is a target: far more signal, and short prompts are learned too."""

    chance_loss = math.inf  # with narrow vectors, an untrained writer is far worse than chance
    min_steps = 60

    def __init__(self, writer: Writer, train: Tensor, valid: Tensor) -> None:
        self.model, self._windows, self._valid = writer, _windows(train.cpu()), valid
        self._known_so_far = (train != writer.unknown).cumsum(0).cpu().numpy()

    def __len__(self) -> int:
        return len(self._windows)

    def epoch(self, rng: np.random.Generator, size: int, fixed_shapes: bool) -> list[Indexes]:
        return list(rng.integers(len(self), size=(math.ceil(len(self) / size), size)))

    def inputs(self, rows: Indexes, seed: int, fixed_rows: int | None) -> tuple[Tensor]:
        return (self._windows[rows],)

    def terms(self, rows: Indexes) -> int:
        return int((self._known_so_far[rows + CONTEXT] - self._known_so_far[rows]).sum())

    def loss(self, *inputs: Tensor) -> Tensor:
        writer, (batch,) = self.model, inputs
        expected, targets = writer(batch[:, :-1]), batch[:, 1:]
        return summed_loss(expected, writer.vectors, None, targets, writer.unknown, skip=False)

    def validate(self, model: Writer) -> tuple[dict[str, float], Samples]:
        hits = accuracy(model, self._valid, math.ceil(len(self._valid) / _VALIDATION_WORDS))
        # The trainer keeps the weights with the lowest "perplexity"; here that is the error rate.
        return {"accuracy": hits, "perplexity": 1 - hits}, []


def fit(writer: Writer, train: Tensor, valid: Tensor, deadline: float) -> Progress:
    """Train until the passes or the time run out, and keep the weights that validated best."""
    trainer = Trainer(NextWord(writer, train, valid), _TRAIN, ProcessGroup(train.device))
    with progress_bar(trainer.progress, lambda v: f"{v.scores['accuracy']:.1%}") as show:
        trainer.run(deadline - time.monotonic(), lambda now: show(now, f"loss {now.loss:.2f}"))
    writer.load_state_dict(trainer.best_weights)
    return trainer.progress


def train_writer(
    novel: Novel,
    device: torch.device,
    say: Callable[[str], None],
    given: Vectors | None = None,
    deadline: float = math.inf,
) -> tuple[Writer, dict[str, float]]:
    """The writer, and its scores on the test part. `deadline` is on the monotonic clock."""
    torch.manual_seed(0)
    say(f"Training on {len(novel.train):,} words; twice {len(novel.test):,} more are held out.")
    if (source := given) is None:
        say("Learning word vectors.")
        seconds = _VECTORS_SHARE * (deadline - time.monotonic())
        source = learn_vectors(paragraphs_of(novel.train), seconds=seconds)
    words = [word for word, _ in Counter(novel.train).most_common(_VOCABULARY)]
    vectors, found = unit_vectors(words, source)
    if given is not None:
        say(f"The file has vectors for {found:,} of {len(words):,} words; the rest are random.")
    writer = Writer(words, vectors, _WIDTH).to(device)
    fit(writer, writer.encode(novel.train), writer.encode(novel.valid), deadline)
    test = writer.encode(novel.test)
    return writer, {"accuracy": accuracy(writer, test), "baseline": share_of(0, test)}
