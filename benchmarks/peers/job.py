"""What every contender is given. The peers' environments import it, so it needs no library."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Ids = list[int]
Setting = dict[str, Any]
Decode = Callable[[list[Ids]], list[Ids]]
Tick = Callable[[int], None]
"""Called after each training step with its source and reply tokens, padding left out."""

SCRATCH = Path(__file__).parents[2] / "scratch" / "peers"
PAIRS, CHECKPOINT = "pairs.json", "reference"
REPLY_TOKENS = 12
DROPOUT, RATE, CLIP = 0.1, 1e-3, 1.0


@dataclass(frozen=True)
class Job:
    """The reference model has a bidirectional GRU encoder with half the width in each direction,
    a GRU decoder, "general" attention, no input feeding, and one embedding tied to the output."""

    folder: str
    """Holds the tokenised pairs, the tokenizer and the checkpoint."""
    width: int = 512
    layers: int = 2
    vocabulary: int = 8000
    device: str = "cpu"
    threads: int = 1
    native: list[str] = field(default_factory=list)
    """The number types that the device has instructions for."""
    batch: int = 1
    shipped: bool = False
    """The `default` recipe's architecture and optimiser instead, which only backchat can run."""

    def pairs(self) -> list[tuple[Ids, Ids]]:
        """Sources and replies in a shuffled order, each closed by the end mark."""
        return [(a, b) for a, b in json.loads(Path(self.folder, PAIRS).read_text())]

    def sources(self) -> list[list[Ids]]:
        """The batches that are decoded, unsorted, as chats would arrive."""
        sources = [source for source, _ in self.pairs()[: max(32, 4 * self.batch)]]
        return [sources[i : i + self.batch] for i in range(0, len(sources), self.batch)]

    def thread_counts(self) -> list[int]:
        """Worth trying on a CPU, the most first."""
        return sorted({self.threads, max(1, self.threads // 2), 1}, reverse=True)
