"""Builds a voice's bank with the starter's sentence encoder."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engine.backends.loaded import LoadedModel
from engine.checkpoints.voice import FORMS, Floats, Origin, VoiceBank
from engine.replies.care_reader import care_reader
from engine.replies.choosing import context_vectors
from engine.replies.search import terms
from engine.text.blocklist import Blocklist
from engine.text.language import Language
from training.data.dialogues import Dialogue
from training.voice.lines import NEUTRAL, Line, neutral_lines, own_replies, sentences_of
from training.voice.manner import unmarked
from training.voice.ranker import WEIGHTS, tuned_projection

MOST_REPLIES = 20_000
_CHUNK = 128
_ALWAYS_ENCODED = 8 * _CHUNK  # replies, however late it is
_HABIT_SHARE, _HABIT_COUNT = 0.015, 4  # of the replies; a term in so many is no detail of one talk
_HABIT_RARITY, _DETAIL_RARITY = 0.4, 0.8
_PERSONAL = 0.25
_TELLING, _TYPICAL_SCALE = 0.7, 2.0  # in nats


class _Encoded(NamedTuple):
    lines: list[Line]
    contexts: Floats  # [N, 2, D]
    means: Floats  # [N, H]
    foreign: int = 0
    """How many are in neither English nor Chinese."""


class _Vocabulary:
    """A speaker's terms, beside those of small talk at large: the starter's bank."""

    def __init__(self, starter: LoadedModel, replies: Sequence[Line]) -> None:
        assert starter.checkpoint.bank
        self._uses = Counter(term for reply in replies for term in terms(reply.text))
        self._habit = max(_HABIT_COUNT, _HABIT_SHARE * len(replies))
        self._rarity: dict[str, float] = {}
        self._expected: dict[str, float] = {}
        for section in starter.checkpoint.bank.sections.values():
            texts = len(section.messages) + len(section.replies)
            for term, rarity in section.rarity.items():
                if rarity < self._rarity.get(term, 1.0):
                    self._rarity[term], self._expected[term] = rarity, len(replies) / texts**rarity

    def rarity(self, term: str) -> float:
        most = _HABIT_RARITY if self._uses[term] >= self._habit else 1.0
        return min(self._rarity.get(term, 1.0), most)

    def names_nothing(self, text: str) -> bool:
        # Most pairs of Chinese characters are rare and are no words.
        single = (term for term in terms(text) if term.isascii() or len(term) == 1)
        return all(self.rarity(term) < _DETAIL_RARITY for term in single)

    def typical(self, text: str, own: bool) -> float:
        """From -1 to 1: up for its most telling term, and down for each that they avoid."""
        ratios = [
            math.log((max(0, self._uses[term] - own) + 1) / (self._expected.get(term, 0) + 1))
            for term in terms(text)
        ]
        telling = max([0.0, *(ratio - _TELLING for ratio in ratios)])
        return math.tanh((telling + sum(min(0, ratio) for ratio in ratios)) / _TYPICAL_SCALE)


def _means(encoder: LoadedModel, texts: Iterable[str]) -> Floats:
    return encoder.backend.turn_means([*map(encoder.checkpoint.turn_tokenizer.encode_turn, texts)])


def _encode(encoder: LoadedModel, lines: list[Line]) -> _Encoded:
    contexts = context_vectors(encoder, [line.context or ("",) for line in lines])
    contexts[[not line.context for line in lines]] = 0
    return _Encoded(lines, contexts, _means(encoder, (line.text for line in lines)))


def _encode_own(
    encoder: LoadedModel, replies: list[Line], vocabulary: _Vocabulary, deadline: float
) -> Iterator[_Encoded]:
    """With their plainest sentences, and without what a person said in a crisis of their own."""
    reader, seen = care_reader(encoder.device, encoder.precision), {r.text for r in replies}
    for start in range(0, len(replies), _CHUNK):
        if start >= _ALWAYS_ENCODED and time.monotonic() > deadline:
            return
        part = replies[start : start + _CHUNK]
        for line in [sentence for reply in part for sentence in sentences_of(reply)]:
            if line.text not in seen and vocabulary.names_nothing(line.text):
                seen.add(line.text)
                part.append(line)
        readings = reader.read([line.text for line in part])
        calm = [line for line, r in zip(part, readings, strict=True) if r.subject() != "crisis"]
        if calm:
            yield _encode(encoder, calm)._replace(foreign=sum(r.foreign > 0.5 for r in readings))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6))


def _all_purpose(encoder: LoadedModel, means: Floats) -> Floats:
    """For each form, the likeness to the nearest of our lines for it."""
    ours = ([unmarked(text) for each in NEUTRAL.values() for text in each[f]] for f in FORMS)
    return np.stack([(_unit(means) @ _unit(_means(encoder, t)).T).max(1) for t in ours], 1)


def build_voice(
    encoder: LoadedModel,
    dialogues: Iterable[Dialogue],
    blocklist: Blocklist,
    deadline: float = math.inf,
) -> VoiceBank:
    """`encoder` is the starter. Past `deadline`, on the monotonic clock, no more is added."""
    replies = own_replies(dialogues, blocklist, MOST_REPLIES)
    vocabulary = _Vocabulary(encoder, replies)
    parts = list(_encode_own(encoder, replies, vocabulary, deadline))
    own = [line for part in parts for line in part.lines]
    # Any language in Latin letters counts as English, and would be answered with our English lines.
    is_foreign = 2 * sum(part.foreign for part in parts) > len(own)
    languages: list[Language] = ["zh"] if is_foreign else ["en", "zh"]
    neutral = list(neutral_lines([reply.text for reply in replies], languages))
    parts.append(_encode(encoder, [each.line for each in neutral]))

    contexts = np.concatenate([part.contexts for part in parts])
    means = np.concatenate([part.means for part in parts])
    origins = np.array([line.origin for part in parts for line in part.lines], np.int32)
    vectors, whole = encoder.backend.head("reply_head", means[:, None]), origins == Origin.REPLY
    vectors = _unit(vectors @ tuned_projection(contexts[whole, 0], vectors[whole]))
    all_purpose = _all_purpose(encoder, means)
    all_purpose[len(own) :] = [each.forms for each in neutral]

    texts = [*(line.text for line in own), *(each.wording for each in neutral)]
    typical = np.array([vocabulary.typical(t, row < len(own)) for row, t in enumerate(texts)])
    typical[len(own) :] += _PERSONAL * np.array([each.personal for each in neutral])
    said = sorted({term for text in texts for term in terms(text)})
    return VoiceBank(
        lines=texts,
        origins=origins,
        context_vectors=contexts,
        reply_vectors=vectors,
        all_purpose=all_purpose,
        typical=typical.clip(-1, 1).astype(np.float32),
        rarity={term: vocabulary.rarity(term) for term in said},
        ranker=WEIGHTS,
        encoder_sha256=encoder.checkpoint.manifest.weights_sha256,
    )
