"""What a decoder carries from one token to the next. Modules themselves hold only weights."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from engine.model.attention import Memory, Seating
from engine.model.recurrent import LayerState


class State(NamedTuple):
    layers: tuple[LayerState, ...]
    memories: tuple[Memory, ...]

    def _layers(self, change: Callable[[Tensor], Tensor]) -> tuple[LayerState, ...]:
        return tuple(tuple(map(change, layer)) for layer in self.layers)

    def repeat(self, times: int) -> "State":
        """Each row several times over, all reading the one copy of their context."""
        return State(self._layers(lambda part: part.repeat_interleave(times, 0)), self.memories)

    def with_rows(self, rows: Tensor, seating: Seating | None = None) -> "State":
        """Repeat, reorder or drop rows. With no `seating`, every context must keep as many."""
        memories = tuple(memory._replace(seating=seating) for memory in self.memories)
        return State(self._layers(lambda part: part.index_select(0, rows)), memories)

    def with_contexts(self, contexts: Tensor) -> "State":
        return State(self.layers, tuple(memory.select(contexts) for memory in self.memories))

    def with_twins(self, blank: "State") -> "State":
        """Then as many rows again, which start from `blank`: one row, with a one-token source."""
        layers = tuple(
            tuple(torch.cat([part, twin.expand_as(part)]) for part, twin in zip(*pair, strict=True))
            for pair in zip(self.layers, blank.layers, strict=True)
        )
        # Attention over one token can only return that token's value.
        memories = tuple(
            memory._replace(blank=twin.values.view(1, 1, -1))
            for memory, twin in zip(self.memories, blank.memories, strict=True)
        )
        return State(layers, memories)
