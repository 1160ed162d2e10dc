"""The subword tokenizer: byte-pair pieces with byte fallback, so no text is unknown or altered."""

import io
from collections.abc import Iterable, Sequence

import sentencepiece

PAD, UNK, BOS, EOS = range(4)
NO_CONTEXT = (BOS,)
"""The source that stands for "nothing was said"; given it, a model gives the prior of a reply."""

_SPACE_MARK = "\u2581"  # sentencepiece writes spaces as this, so a literal one must go as bytes
_LONGEST_PIECE = 16


class Tokenizer:
    """Turns text into ids and back, losing nothing."""

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=serialized)
        self._space_mark = [self._pieces.piece_to_id(f"<0x{b:02X}>") for b in _SPACE_MARK.encode()]

    @classmethod
    def train(cls, texts: Iterable[str], size: int) -> "Tokenizer":
        """Learn at most `size` pieces; a small corpus yields fewer."""
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            max_sentencepiece_length=_LONGEST_PIECE,
            # The defaults would rewrite Chinese punctuation and fold white space.
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=False,
            pad_id=PAD,
            unk_id=UNK,
            bos_id=BOS,
            eos_id=EOS,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return int(self._pieces.vocab_size())

    def encode(self, text: str) -> list[int]:
        first, *rest = text.split(_SPACE_MARK)
        ids: list[int] = self._pieces.encode(first)
        for part in rest:
            ids += self._space_mark + self._pieces.encode(part)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._pieces.decode(list(ids))) if ids else ""

    def encode_context(self, turns: Sequence[str], max_turns: int, max_tokens: int) -> list[int]:
        """The model's source: the latest turns, each closed by EOS, the oldest tokens dropped."""
        ids: list[int] = []
        for turn in turns[-max_turns:]:
            ids += [*self.encode(turn), EOS]
        return ids[-max_tokens:] or list(NO_CONTEXT)
