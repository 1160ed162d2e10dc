"""Generated text, in which words are as unevenly common as real ones, and nearly no turn recurs."""

import json
import random
from itertools import accumulate
from pathlib import Path

from engine.text.language import language_of
from engine.text.turns import TurnTokenizer

_TOKENIZER = Path(__file__).parents[2] / "engine" / "starter" / "tokenizer.model"


class Sentences:
    """Of the starter's English words or its Chinese ones, so that it tokenises them as usual."""

    def __init__(self) -> None:
        tokenizer, self._rng = TurnTokenizer(_TOKENIZER.read_bytes()), random.Random(0)
        pieces = [tokenizer.decode([token]) for token in range(len(tokenizer))]
        english = [p for p in pieces if p.startswith(" ") and p[1:].isalpha() and p.isascii()]
        chinese = [p for p in pieces if p.isalpha() and language_of(p) == "zh"]
        self._languages = [
            (words, list(accumulate(rank**-1.2 for rank in range(2, len(words) + 2))), stop)
            for words, stop in ((english, "."), (chinese, "。"))
        ]

    def one(self, chinese: bool) -> str:
        words, weights, stop = self._languages[chinese]
        chosen = self._rng.choices(words, cum_weights=weights, k=self._rng.randint(3, 17))
        return "".join(chosen).strip() + stop


def dialogues(path: Path, count: int, turns: int = 2) -> None:
    """Half in each language. A dialogue for each pair is the costliest case."""
    sentences = Sentences()
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            said = [sentences.one(chinese=number % 2 == 1) for _ in range(turns)]
            file.write(json.dumps(said, ensure_ascii=False) + "\n")


def novel(path: Path, words: int) -> None:
    """In Chinese, which has to be cut into words. A paragraph has about 55."""
    sentences = Sentences()
    with path.open("w", encoding="utf-8") as file:
        for _ in range(words // 55):
            file.write("".join(sentences.one(chinese=True) for _ in range(5)) + "\n")
