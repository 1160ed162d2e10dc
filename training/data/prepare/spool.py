"""Cleaned dialogues wait on disk between the two passes; memory holds a few bytes a turn."""

from array import array
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from training.data.dialogues import Dialogue, as_line, dialogue_from, parse_json
from training.data.prepare.repeats import Prints, fingerprint

Indexes = NDArray[np.int64]
Fates = NDArray[np.uint8]
"""For each turn, the split in which it is learned as a reply, or 0."""

_MIX = np.uint64(0x9E3779B97F4A7C15)


def _parsed(line: bytes) -> Dialogue:
    return dialogue_from(parse_json(line.decode()))


class Spool:
    """Turns are numbered through all dialogues, and a pair goes by the number of its reply."""

    def __init__(self, path: Path, dialogues: Iterable[Dialogue]) -> None:
        self._path = path
        prints, starts, replies = bytearray(), array("q", [0]), array("q")
        with path.open("wb") as file:
            for dialogue in dialogues:
                file.write(as_line(dialogue).encode())
                start = starts[-1]
                for turn in dialogue.turns:
                    prints += fingerprint(turn)
                for index in dialogue.learn:
                    replies.append(start + index)
                starts.append(start + len(dialogue.turns))
        self.prints: Prints = np.frombuffer(prints, "<u8")
        self.starts: Indexes = np.frombuffer(starts, np.int64)
        """Each dialogue's first turn, and then the number of turns."""
        self.replies: Indexes = np.frombuffer(replies, np.int64)

    def pair_prints(self, replies: Indexes) -> Prints:
        return self.prints[replies - 1] * _MIX + self.prints[replies]

    def dialogue_of(self, turns: Indexes) -> Indexes:
        return np.searchsorted(self.starts, turns, "right") - 1

    def text(self, turn: int) -> str:
        (number,) = self.dialogue_of(np.array([turn]))
        with self._path.open("rb") as file:
            return _parsed(next(islice(file, number, None))).turns[turn - int(self.starts[number])]

    def write(self, fates: Fates, paths: Mapping[int, Path]) -> None:
        """The second pass."""
        firsts = self.starts[:-1]
        own = fates[self.replies]
        edges = np.searchsorted(self.replies, firsts)
        lowest, highest = np.minimum.reduceat(own, edges), np.maximum.reduceat(own, edges)
        with ExitStack() as stack:
            files = {fate: stack.enter_context(path.open("wb")) for fate, path in paths.items()}
            lines = stack.enter_context(self._path.open("rb"))
            for number, (line, low, high) in enumerate(
                zip(lines, lowest.tobytes(), highest.tobytes(), strict=True)
            ):
                if low == high != 0:
                    files[high].write(line)
                elif high:
                    by_turn = fates[firsts[number] : self.starts[number + 1]].tobytes()
                    for fate, part in _divided(_parsed(line), by_turn):
                        files[fate].write(as_line(part).encode())


def _divided(dialogue: Dialogue, fates: bytes) -> Iterable[tuple[int, Dialogue]]:
    """A dropped reply stays as context for later ones; another split's pairs do not."""
    start = 0
    for fate in dict.fromkeys(fates.replace(b"\0", b"")):
        learn = tuple(i for i in dialogue.learn if fates[i] == fate)
        yield fate, replace(dialogue, learn=learn).part(start, learn[-1] + 1)
        start = learn[-1]
