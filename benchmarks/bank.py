"""The starter with a far larger bank: its English sets many times over, each copy moved a little.

python -m benchmarks.bank DIALOGUES [--replies 1000000]
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.backends.loaded import loaded_starter
from engine.checkpoints.bank import Bank, Kind, Section
from engine.checkpoints.compact import Texts, Vectors
from engine.replies.choosing import Chooser, context_vectors
from engine.replies.responder import Request, Responder
from engine.text.blocklist import Blocklist
from training.data.dialogues import read_dialogues

_NOISE, _NEAREST, _PIECE = 0.05, 48, 2**16  # a copy's cosine with its original is 0.87


def grown(section: Section, replies: int) -> Section:
    """Each reply gets a set of its own, as those of a corpus have."""
    rng = np.random.default_rng(0)
    places = np.arange(replies) % len(section.replies)
    rows = section.context_starts[section.set_of[places]]

    def moved(vectors: Vectors, chosen: np.ndarray) -> Vectors:
        packed = []
        for part in np.split(chosen, range(_PIECE, replies, _PIECE)):
            x = vectors[part]
            x += _NOISE * rng.standard_normal(x.shape, np.float32)
            packed.append(Vectors.of(x / np.linalg.norm(x, axis=1, keepdims=True)).packed)
        return Vectors(np.concatenate(packed))

    starts, numbered = np.arange(replies + 1, dtype=np.int32), enumerate(places.tolist())
    return replace(
        section,
        kinds=np.full(replies, Kind.OPENING, np.int32),
        context_starts=starts,
        reply_starts=starts,
        borrowed=Texts.of(itertools.repeat("", replies)),
        context_vectors=moved(section.context_vectors, rows),
        messages=Texts.of(map(section.messages.__getitem__, rows.tolist())),
        reply_vectors=moved(section.reply_vectors, places),
        replies=Texts.of(f"{section.replies[place]} {number}" for number, place in numbered),
        log_priors=section.log_priors[places],
    )


def _found_share(index: Vectors, queries: np.ndarray) -> float:
    pieces = range(0, len(index), _PIECE)
    exact = np.concatenate([queries @ index[first : first + _PIECE].T for first in pieces], 1)
    return statistics.fmean(
        np.isin(np.argpartition(-row, _NEAREST)[:_NEAREST], index.nearby(query)).mean()
        for row, query in zip(exact, queries, strict=True)
    )


def _median_ms(work: Callable[[list], object], items: Sequence[object]) -> float:
    times = []
    for item in items:
        started = time.perf_counter()
        work([item])
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path)
    parser.add_argument("--replies", type=int, default=1_000_000)
    options = parser.parse_args()
    starter, responder = loaded_starter(), Responder(Blocklist.load())
    dialogues, own = read_dialogues(options.dialogues), starter.checkpoint.bank
    queries = context_vectors(starter, [each.turns[:1] for each in dialogues[:50]])[:, 0]
    contexts = [each.turns[: 1 + 2 * (n % 2)] for n, each in enumerate(dialogues[:60])]
    for section in own.sections["en"], grown(own.sections["en"], options.replies):
        bank = Bank({"en": section}, own.ranker)
        model = replace(starter, checkpoint=replace(starter.checkpoint, bank=bank))
        responder.respond(model, [Request(turns) for turns in contexts])  # encodes each turn
        search = _median_ms(Chooser(model, bank).search, contexts)
        reply = _median_ms(
            partial(responder.respond, model), [Request(c, seed=0) for c in contexts]
        )
        vectors, texts = (section.context_vectors, section.reply_vectors), section.replies.joined
        held = sum(v.packed.nbytes for v in vectors) + len(texts) + len(section.messages.joined)
        print(
            f"{len(section.replies):,} replies: "
            f"once encoded, a search takes {search:.1f} ms and a reply {reply:.1f} ms; "
            f"{held / 1e6:.0f} MB of vectors and texts; "
            f"{_found_share(section.context_index, queries):.1%} of the {_NEAREST} nearest found"
        )


if __name__ == "__main__":
    main()
