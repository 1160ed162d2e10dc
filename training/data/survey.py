"""A first look at a corpus, from which a run's settings and its tokenizer are made."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from engine.text.language import Language, language_of
from engine.text.tokenizer import UNK, Tokenizer
from training.data.dialogues import Dialogue

_SAMPLE_TURNS = 300_000  # more does not change the pieces, and only takes longer
_KNOWN_LANGUAGE_SHARE = 0.02


def with_prompts(replies: Sequence[int]) -> list[int]:
    """The indexes of some replies and of the turns before them, each once."""
    return sorted({*replies, *(i - 1 for i in replies)})


@dataclass
class Survey:
    """What one pass over the training dialogues tells."""

    pairs: int = 0
    turns: list[str] = field(default_factory=list)
    """An even sample of the replies and of the turns that open them."""

    @classmethod
    def of(cls, dialogues: Iterable[Dialogue]) -> "Survey":
        survey, rng, seen = cls(), random.Random(0), 0
        for d in dialogues:
            survey.pairs += len(d.learn)
            for turn in (d.turns[i] for i in with_prompts(d.learn)):
                seen += 1
                if seen <= _SAMPLE_TURNS:
                    survey.turns.append(turn)
                elif (place := rng.randrange(seen)) < _SAMPLE_TURNS:
                    survey.turns[place] = turn
        return survey

    def _few(self) -> list[str]:
        return self.turns[:: len(self.turns) // 5000 + 1]

    def languages(self, tokenizer: Tokenizer) -> set[Language]:
        """Those that a model with this tokenizer will have learned to write."""
        turns = self._few()
        counts = Counter(language_of(tokenizer.decode(tokenizer.encode(turn))) for turn in turns)
        return {key for key, n in counts.items() if key and n >= _KNOWN_LANGUAGE_SHARE * len(turns)}

    def unknown_share(self, tokenizer: Tokenizer) -> float:
        """Of the tokens, those that stand for a word outside the vocabulary."""
        tokens = [token for turn in self._few() for token in tokenizer.encode(turn)]
        return tokens.count(UNK) / max(1, len(tokens))
