"""The second pass over a corpus: drops repeated pairs, and splits the rest."""

import math
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from training.data.dialogues import Dialogue, as_line, dialogue_from, parse_json
from training.data.folder import PrepareReport
from training.data.pairs import Indexes

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]

_PUNCTUATION = re.compile(r"\W+")
_ASCII_PUNCTUATION = bytes(byte for byte in range(128) if _PUNCTUATION.match(chr(byte)))

SplitLabels = NDArray[np.uint8]
"""For each turn, the split in which it is learned as a reply, or 0."""

_MIX = np.uint64(0x9E3779B97F4A7C15)

TRAIN, VALID, TEST = 1, 2, 3
LEAST_CAP, CAP_SHARE = 20, 0.002
HELD_SHARE, HELD_PAIRS = 0.05, 2000


def _text_hash(text: str) -> bytes:
    """The same whatever the case, spacing and punctuation, unless those are all that there is."""
    if text.isascii():  # the same result, several times faster
        letters = text.lower().encode().translate(None, _ASCII_PUNCTUATION)
    else:
        letters = _PUNCTUATION.sub("", text.casefold()).encode()
    return blake2b(letters or text.encode(), digest_size=8).digest()


def within_cap(hashes: Hashes, limit: int) -> Mask:
    """True for the first `limit` occurrences of each."""
    order = np.argsort(hashes, kind="stable")
    ranked = hashes[order]
    passes = np.ones(len(hashes), np.bool_)
    passes[order[limit:]] = ranked[limit:] != ranked[:-limit]
    return passes


def _parsed(line: bytes) -> Dialogue:
    return dialogue_from(parse_json(line.decode()))


class Spool:
    """Cleaned dialogues on disk, with an 8-byte hash of each turn in memory.

    Turns are numbered through all dialogues, and a pair has the number of its reply.
    """

    def __init__(self, file: IO[bytes], dialogues: Iterable[Dialogue]) -> None:
        self._file = file
        hashes, starts, replies = bytearray(), array("q", [0]), array("q")
        for dialogue in dialogues:
            file.write(as_line(dialogue).encode())
            start = starts[-1]
            for turn in dialogue.turns:
                hashes += _text_hash(turn)
            for index in dialogue.learn:
                replies.append(start + index)
            starts.append(start + len(dialogue.turns))
        self.hashes: Hashes = np.frombuffer(hashes, "<u8")
        self.starts: Indexes = np.frombuffer(starts, np.int64)
        """Each dialogue's first turn, and then the number of turns."""
        self.replies: Indexes = np.frombuffer(replies, np.int64)

    def _lines(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    def pair_hashes(self, replies: Indexes) -> Hashes:
        return self.hashes[replies - 1] * _MIX + self.hashes[replies]

    def dialogue_of(self, turns: Indexes) -> Indexes:
        return np.searchsorted(self.starts, turns, "right") - 1

    def text(self, turn: int) -> str:
        (number,) = self.dialogue_of(np.array([turn]))
        line = next(islice(self._lines(), number, None))
        return _parsed(line).turns[turn - int(self.starts[number])]

    def write(self, labels: SplitLabels, paths: Mapping[int, Path]) -> None:
        """Writes each dialogue to the file of its split."""
        firsts = self.starts[:-1]
        own = labels[self.replies]
        edges = np.searchsorted(self.replies, firsts)
        lowest, highest = np.minimum.reduceat(own, edges), np.maximum.reduceat(own, edges)
        with ExitStack() as stack:
            files = {label: stack.enter_context(path.open("wb")) for label, path in paths.items()}
            for number, (line, low, high) in enumerate(
                zip(self._lines(), lowest.tobytes(), highest.tobytes(), strict=True)
            ):
                if low == high != 0:
                    files[high].write(line)
                elif high:
                    by_turn = labels[firsts[number] : self.starts[number + 1]].tobytes()
                    for label, part in _parts_by_split(_parsed(line), by_turn):
                        files[label].write(as_line(part).encode())


def _parts_by_split(dialogue: Dialogue, labels: bytes) -> Iterable[tuple[int, Dialogue]]:
    """A dropped reply stays as context for later ones; another split's pairs do not."""
    start = 0
    for label in dict.fromkeys(labels.replace(b"\0", b"")):
        learn = tuple(i for i in dialogue.learn if labels[i] == label)
        yield label, replace(dialogue, learn=learn).part(start, learn[-1] + 1)
        start = learn[-1]


def drop_repeats(spool: Spool, report: PrepareReport, cap: int | None) -> Indexes:
    """The replies that are left without repeated pairs, and with each reply under the cap."""
    distinct = spool.replies[within_cap(spool.pair_hashes(spool.replies), 1)]
    report.reply_cap = cap or max(LEAST_CAP, int(CAP_SHARE * len(distinct)))
    # Shuffled, or a common reply would be learned only from the first file.
    np.random.default_rng(0).shuffle(distinct)
    passes = within_cap(spool.hashes[distinct], report.reply_cap)
    over = np.sort(distinct[~passes])
    report.dropped["duplicate"] += len(spool.replies) - len(distinct)
    report.dropped["reply too common"] += len(over)
    _, firsts, counts = np.unique(spool.hashes[over], return_index=True, return_counts=True)
    for worst in np.argsort(-counts, kind="stable")[:5]:
        report.capped[spool.text(over[firsts[worst]])] = int(counts[worst]) + report.reply_cap
    return np.sort(distinct[passes])


def _overlapping(spool: Spool, alive: Mask) -> Mask:
    """The dialogues with two adjacent turns that occur again, be it only as context."""
    follows = np.repeat(alive, np.diff(spool.starts))
    follows[spool.starts[:-1]] = False
    turns = np.flatnonzero(follows)
    hashes = spool.pair_hashes(turns)
    order = hashes.argsort()
    hashes.sort()  # in place: this step sets the peak of memory
    again = np.flatnonzero(hashes[1:] == hashes[:-1])
    result = np.zeros(len(alive), np.bool_)
    for places in (again, again + 1):
        result[spool.dialogue_of(turns[order[places]])] = True
    return result


def split(
    spool: Spool, replies: Indexes, held_out: Sequence[int], held_share: float | None
) -> SplitLabels:
    """Holds out whole dialogues at random, and first those that share nothing with another."""
    labels = np.zeros(len(spool.hashes), np.uint8)
    labels[replies] = TRAIN
    if not held_out:
        return labels
    sizes = np.bincount(spool.dialogue_of(replies), minlength=len(spool.starts) - 1)
    order = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
    order = order[np.argsort(_overlapping(spool, sizes > 0)[order], kind="stable")]
    left = len(replies)
    share = held_share * left if held_share else min(HELD_PAIRS, HELD_SHARE * left)
    for label in held_out:
        # Training needs some validation, however small the corpus; a test split can be empty.
        wanted = min(math.ceil(share) if label == VALID else round(share), left - 1)
        held = 0
        for number in order:
            if held >= wanted:
                break
            if 0 < sizes[number] <= min(2 * wanted - held, left - held - 1):
                turns = labels[spool.starts[number] : spool.starts[number + 1]]
                turns[turns == TRAIN] = label
                held, sizes[number] = held + int(sizes[number]), 0
        if wanted and not held:  # no dialogue is short enough, so hold out the last pairs
            labels[np.flatnonzero(labels == TRAIN)[-wanted:]] = label
            held = wanted
        left -= held
    return labels
