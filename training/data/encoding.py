"""From dialogues to tokens, a chunk at a time. Free of torch, so that it starts quickly."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from engine.model.config import TextConfig
from engine.text.blocklist import Blocklist
from engine.text.tokenizer import EOS, UNK, Tokenizer
from engine.text.vocabulary import units
from training.data.dialogues import Dialogue
from training.data.survey import with_prompts
from training.recipes.config import DataConfig


class Encoded(NamedTuple):
    """Every turn once, in one flat array; a pair is four offsets into it."""

    tokens: "array[int]"
    spans: "array[int]"
    dropped: Counter[str]


@dataclass(frozen=True)
class Encoding:
    tokenizer: Tokenizer
    text: TextConfig
    data: DataConfig | None
    blocklist: Blocklist | None

    def _objection(self, said: str, last_turn: list[int], reply: list[int]) -> str | None:
        if self.blocklist and self.blocklist.blocks(said):
            return "on the block list"
        if self.data is None:
            return None
        # Cutting a reply instead would teach the model to stop mid-sentence.
        if len(reply) > self.text.reply_tokens:
            return "too long"
        if self.data.drop_long_contexts and len(last_turn) > self.text.context_tokens:
            return "too long"
        if self.data.drop_unknown and UNK in last_turn + reply:
            return "with a rare word"
        return "empty" if len(reply) == 1 else None

    def _add_apart(self, encoded: Encoded, context: Sequence[str], reply: list[int]) -> None:
        """Where a turn has other ids as context than as a reply, pairs cannot share tokens."""
        read, limit = self.tokenizer.encode_context, self.text.context_tokens
        source, start = read(context, self.text.context_turns, limit), len(encoded.tokens)
        middle = start + len(source)
        encoded.tokens.fromlist(source + reply)
        last_turn = middle - len(read(context, 1, limit))
        encoded.spans.extend([start, last_turn, middle, middle + len(reply)])

    def __call__(self, dialogues: Iterable[Dialogue]) -> Encoded:
        tokens, spans, dropped = encoded = Encoded(array("i"), array("q"), Counter())
        for dialogue in dialogues:
            turns = [[*self.tokenizer.encode(turn), EOS] for turn in dialogue.turns]
            starts, before = list(accumulate(map(len, turns), initial=len(tokens))), len(spans)
            for i in dialogue.learn:
                if objection := self._objection(dialogue.turns[i], turns[i - 1], turns[i]):
                    dropped[objection] += 1
                    continue
                if self.text.encoder_pieces:
                    self._add_apart(encoded, dialogue.turns[:i], turns[i])
                    continue
                oldest = starts[i] - self.text.context_tokens
                context = max(starts[max(0, i - self.text.context_turns)], oldest)
                spans.extend([context, max(starts[i - 1], oldest), starts[i], starts[i + 1]])
            if len(spans) > before and not self.text.encoder_pieces:
                for turn in turns:
                    tokens.fromlist(turn)
        return encoded


def count_units(text: TextConfig, data: DataConfig, dialogues: Iterable[Dialogue]) -> Counter[str]:
    """Over the turns of the pairs that are short enough to be learned."""
    counts = Counter[str]()
    longest = text.context_tokens if data.drop_long_contexts else math.inf
    for dialogue in dialogues:
        turns = [units(turn, text) for turn in dialogue.turns]
        fit = [
            i
            for i in dialogue.learn
            if len(turns[i]) < text.reply_tokens and len(turns[i - 1]) < longest
        ]
        for i in with_prompts(fit):
            counts.update(turns[i])
    return counts


def units_of(text: TextConfig, turns: Iterable[str]) -> list[list[str]]:
    return [units(turn, text) for turn in turns]
