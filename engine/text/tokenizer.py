"""What every tokenizer does. Training and serving call the same code."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

PAD, UNK, BOS, EOS = range(4)
SPECIALS = EOS + 1
NO_CONTEXT = (BOS,)
"""The source that stands for "nothing was said"; given it, a model gives the prior of a reply."""


class Tokenizer(ABC):
    serialized: bytes
    lossless = False
    """Whether every text comes back unchanged, which bits per byte takes for granted."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    def encode_context(self, turns: Sequence[str], max_turns: int, max_tokens: int) -> list[int]:
        """The model's source: the latest turns, each closed by EOS, the oldest tokens dropped."""
        ids: list[int] = []
        for turn in turns[-max_turns:]:
            ids += [*self.encode(turn), EOS]
        return ids[-max_tokens:] or list(NO_CONTEXT)

    def decode_context(self, ids: Sequence[int]) -> str:
        return self.decode(ids)
