"""What a decoder carries from one token to the next. Modules themselves hold only weights."""

from typing import NamedTuple

from torch import Tensor

from engine.model.attention import Memory
from engine.model.recurrent import LayerState


class State(NamedTuple):
    layers: tuple[LayerState, ...]
    memories: tuple[Memory, ...]

    def select(self, rows: Tensor) -> "State":
        """Repeat, reorder or drop rows of the batch."""
        return State(
            tuple(tuple(part.index_select(0, rows) for part in layer) for layer in self.layers),
            tuple(memory.select(rows) for memory in self.memories),
        )
