"""The subword tokenizer: byte-pair pieces with byte fallback, so no text is unknown or altered."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

import sentencepiece

from engine.text.tokenizer import BOS, EOS, PAD, SPECIALS, UNK, Tokenizer

_SPACE_MARK = "\u2581"  # sentencepiece writes spaces as this, so a literal one must go as bytes
_COVERAGE = 0.9995  # of the corpus's characters; the rarest are spelled in bytes
_LONGEST_TEXT = 1000  # sentencepiece skips a longer one altogether


class SubwordTokenizer(Tokenizer):
    lossless = True

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=serialized)
        self._space_mark = [self._pieces.piece_to_id(f"<0x{b:02X}>") for b in _SPACE_MARK.encode()]

    @classmethod
    def train(cls, texts: Iterable[str], size: int) -> "SubwordTokenizer":
        """About `size` pieces: fewer from a small corpus, more if its characters need the room."""
        sample = [text[:_LONGEST_TEXT] for text in texts]
        counts = Counter("".join(sample))
        covered, wanted = accumulate(n for _, n in counts.most_common()), _COVERAGE * counts.total()
        characters = sum(total < wanted for total in covered)
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, SPECIALS + 256 + characters + characters // 4 + 16),
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=_COVERAGE,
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
