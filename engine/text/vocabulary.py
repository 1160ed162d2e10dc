"""The `word` and `char` tokenizers: a fixed list, outside which everything is unknown."""

import json
from collections import Counter
from collections.abc import Sequence

from pydantic import TypeAdapter

from engine.text.config import TextConfig
from engine.text.language import language_of
from engine.text.split import expand_contractions, join_words, split_ascii, split_words
from engine.text.tokenizer import SPECIALS, UNK, Tokenizer


def units(text: str, config: TextConfig) -> list[str]:
    """The words or characters of a text, whether or not a vocabulary has them."""
    if config.normalize == "ascii":
        return split_ascii(text)
    if config.normalize == "contractions":
        text = expand_contractions(text)
    return list(text) if config.tokenizer == "char" else split_words(text)


class VocabularyTokenizer(Tokenizer):
    def __init__(self, words: Sequence[str], config: TextConfig) -> None:
        self.words, self._config = words, config
        self.serialized = json.dumps(words, ensure_ascii=False).encode()
        self._ids = {word: index for index, word in enumerate(words, SPECIALS)}

    @classmethod
    def parse(cls, serialized: bytes, config: TextConfig) -> "VocabularyTokenizer":
        return cls(TypeAdapter(list[str]).validate_json(serialized), config)

    @classmethod
    def train(cls, counts: Counter[str], config: TextConfig) -> "VocabularyTokenizer":
        most = config.max_count or counts.total()
        words = [word for word, n in counts.most_common() if config.min_count <= n <= most]
        return cls(words[: config.vocabulary], config)

    def __len__(self) -> int:
        return SPECIALS + len(self.words)

    def encode(self, text: str) -> list[int]:
        ids = []
        for unit in units(text, self._config):
            if unit in self._ids:
                ids.append(self._ids[unit])
            elif language_of(unit) == "zh" and all(character in self._ids for character in unit):
                ids += [self._ids[character] for character in unit]
            else:
                ids.append(UNK)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        words = [self.words[index - SPECIALS] for index in ids if index >= SPECIALS]
        if self._config.normalize == "ascii":
            return " ".join(words)
        return "".join(words) if self._config.tokenizer == "char" else join_words(words)
