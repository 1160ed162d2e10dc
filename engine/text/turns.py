"""The tokenizer of a model with a sentence encoder, which reads other pieces than it writes.

The encoder's pieces fold letter case, Traditional characters and Chinese punctuation away. That
suits reading and would spoil writing.
"""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy
import sentencepiece

from engine.text.subword import SubwordTokenizer
from engine.text.tokenizer import BOS, EOS, NO_CONTEXT

Turn = tuple[int, ...]
"""The encoder's ids for one turn, from BOS to EOS."""
TURN_TOKENS = 64
_TURN_CHARACTERS = 16 * TURN_TOKENS  # no piece is longer than 16


class TurnTokenizer(SubwordTokenizer):
    def __init__(self, serialized: bytes) -> None:
        parts = safetensors.numpy.load(serialized)
        super().__init__(parts["replies"].tobytes())
        self.serialized, self.reading_model = serialized, parts["turns"].tobytes()
        self.reading = sentencepiece.SentencePieceProcessor(model_proto=self.reading_model)

    @classmethod
    def of(cls, reading_model: bytes, replies: SubwordTokenizer) -> "TurnTokenizer":
        parts = {"turns": reading_model, "replies": replies.serialized}
        arrays = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
        return cls(safetensors.numpy.save(arrays))

    def encode_turn(self, text: str) -> Turn:
        """A long turn keeps its end, which is what a reply answers."""
        return (BOS, *self.reading.encode(text[-_TURN_CHARACTERS:])[2 - TURN_TOKENS :], EOS)

    def encode_context(self, turns: Sequence[str], max_turns: int, max_tokens: int) -> list[int]:
        """The last turn, and before it as many whole turns as fit."""
        ids: list[int] = []
        for turn in map(self.encode_turn, reversed(turns[-max_turns:])):
            if ids and len(ids) + len(turn) > max_tokens:
                break
            ids[:0] = turn
        return ids or list(NO_CONTEXT)

    def decode_context(self, ids: Sequence[int]) -> str:
        return str(self.reading.decode(list(ids))) if ids else ""
