"""Reads turns with the starter's care head, whichever checkpoint is answering."""

import re
import threading
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np
from cachetools import TTLCache

from engine.backends.base import Floats
from engine.backends.hardware import Device
from engine.backends.loaded import LoadedModel, loaded_starter
from engine.model.config import DecodeOptions, Precision
from engine.replies.care import (
    RECALLED_TURNS,
    Concern,
    Reading,
    concern,
    subject_answered,
)
from engine.replies.care_head import CARE_HEAD, care_chances, word_buckets
from engine.replies.decoding.decoder import Task, decode
from engine.replies.heads import starter_head
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.language import in_other_script, language_of, words
from engine.text.tokenizer import BOS, EOS
from engine.text.turns import Turn

_LONGEST_TEXT = 32_768  # a whole burst of the longest messages
_READ_WHOLE, _SHORTEST_PART, _LONGEST_PART, _OVERLAP = 24, 10, 32, 8  # in tokens
_FOREIGN, _FOREIGN_SAMPLES = 0.6, 8
_CHEERFUL, _FAINT_BAIT = 0.45, 0.05
_ABOVE_LANGUAGE = ("crisis", "grief", "bait")
_FRAGMENT_WORDS = 3
_MOURNING = re.compile(
    r"\b(funeral|passed away|obituary|eulogy|cremat|bereave|miscarri|stillb|widowed|hospice"
    r"|memorial service|condolence|mourning|grieving)"
    r"|去世|[过過]世|[离離]世|[讣訃][告闻聞]|[奔治守发發][丧喪]|[丧喪][事礼禮偶]|葬[礼禮]|[下安]葬|追[悼思][会會]"
    r"|[头頭]七|[殡殯]|火化|骨灰(?![级級])|[遗遺][体體物像照]|[灵靈]堂|守[灵靈]|忌日|[扫掃]墓|上[坟墳]|流[产產]|[节節]哀|永[别別]",
    re.IGNORECASE,
)
"""Words that are too rare for the head to have learned them all, and never occasion for cheer."""
_VIOLENCE = re.compile(
    r"\b(stab|strangl|murder|lynch|tortur|(kill|shoot|punch|beat|hurt)\w* (him|her|them|up|his)\b)"
    r"|[砍捅揍殴毆]|[杀殺]了|[打弄掐毒烧燒撞]死[他她那你]|放火|下毒",
    re.IGNORECASE,
)
"""Often a figure of speech, so it calls for no more than a calm reply."""
_CLAUSE = re.compile(r"[^.!?\n,;。！？，；]+[.!?\n,;。！？，；]*")


def _reading(text: str, chances: Floats) -> Reading:
    """`chances` has a row for the whole turn, and then one for each of its parts."""
    whole = Reading(*chances[0].tolist())
    found = Reading(*chances.max(0).tolist())._replace(
        foreign=whole.foreign if language_of(text) == "en" else 0, new_subject=whole.new_subject
    )
    if in_other_script(text):  # which the encoder cannot read, but for any words that it knows
        found = Reading(found.crisis if language_of(text) else 0, 0, 0, 0, 1, 0)
    if _MOURNING.search(text):
        found = found._replace(distress=1)
    if _VIOLENCE.search(text):
        found = found._replace(bait=max(found.bait, _FAINT_BAIT))
    return found._replace(crisis=1) if speaks_of_self_harm(text) else found


class CareReader:
    """Safe to share between threads. It keeps recent readings by their text's hash."""

    def __init__(self, starter: LoadedModel) -> None:
        self._backend, self._tokenizer = starter.backend, starter.checkpoint.turn_tokenizer
        self._kept: TTLCache[int, Reading] = TTLCache(20_000, 3600)
        self._lock = threading.Lock()
        self._multilingual: set[str] = set()
        """The weights' hashes of checkpoints that were seen to write another language."""

    def _parts(self, text: str) -> Iterator[Turn]:
        """The turn, and then a long one's clauses, since a few words are lost among many."""
        yield (whole := self._tokenizer.encode_turn(text))
        if len(whole) <= _READ_WHOLE:
            return
        joined: list[list[int]] = [[]]
        for clause in _CLAUSE.findall(text):
            if len(joined[-1]) >= _SHORTEST_PART:
                joined.append([])
            joined[-1] += self._tokenizer.reading.encode(clause)
        for ids in joined:
            for start in range(0, max(1, len(ids) - _OVERLAP), _LONGEST_PART - _OVERLAP):
                yield (BOS, *ids[start : start + _LONGEST_PART], EOS)

    def _read(self, texts: Sequence[str]) -> list[Reading]:
        parts = [list(dict.fromkeys(self._parts(text))) for text in texts]
        turns = [part for of_text in parts for part in of_text]
        buckets = [word_buckets(self._tokenizer, turn) for turn in turns]
        chances = care_chances(starter_head(CARE_HEAD), self._backend.turn_means(turns), buckets)
        return list(map(_reading, texts, np.split(chances, np.cumsum([*map(len, parts)]))))

    def read(self, texts: Sequence[str]) -> list[Reading]:
        texts = [
            unicodedata.normalize("NFKC", text[-_LONGEST_TEXT:])[-_LONGEST_TEXT:] for text in texts
        ]
        with self._lock:
            found = {text: kept for text in texts if (kept := self._kept.get(hash(text)))}
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            found.update(zip(new, self._read(new), strict=True))
            with self._lock:
                self._kept.update((hash(text), found[text]) for text in new)
        return [found[text] for text in texts]

    def is_calm(self, reply: str) -> bool:
        """Whether it would do no harm if the person were in a crisis after all."""
        return self.read([reply])[0].cheerful < _CHEERFUL

    def _writes_other_languages(self, model: LoadedModel, text: str) -> bool:
        """A manifest lists only English and Chinese, but people train on any language."""
        key = model.checkpoint.manifest.weights_sha256
        if key not in self._multilingual and model.checkpoint.bank is None:
            options = DecodeOptions(decode="sample")
            written = decode(model, [Task([text], options, n) for n in range(_FOREIGN_SAMPLES)])
            if (
                sum(r.foreign >= _FOREIGN for r in self.read([t or "" for t in written]))
                >= _FOREIGN_SAMPLES // 2
            ):
                self._multilingual.add(key)
        return key in self._multilingual

    def concerns(
        self, contexts: Sequence[Sequence[str]], model: LoadedModel, helplines: Collection[str]
    ) -> list[Concern | None]:
        """What keeps `model` from answering each context. `helplines` are the operator's."""
        recalled = [turns[::-2][:RECALLED_TURNS][::-1] or [""] for turns in contexts]
        asked = [[*texts, _completed(texts)] for texts in recalled]
        readings = iter(self.read([text for texts in asked for text in texts]))
        found = []
        for turns, texts in zip(contexts, asked, strict=True):
            *earlier, last, completed = (next(readings) for _ in texts)
            if completed.subject() == "crisis":
                last = last._replace(crisis=completed.crisis)
            replies = turns[-2::-2][::-1]
            answered = ["crisis" if r in helplines else subject_answered(r) for r in replies]
            need = concern([*earlier, last], answered)
            if last.foreign >= _FOREIGN and not (need and need.subject in _ABOVE_LANGUAGE):
                known = self._writes_other_languages(model, texts[-1])
                need = None if known else Concern("foreign", True)
            found.append(need)
        return found


def _completed(texts: Sequence[str]) -> str:
    """The last turn; after the one before it, if the two look like halves of one sentence."""
    halves = texts[1:] and texts[-2][-1:].isalpha() and len(words(texts[-1])) <= _FRAGMENT_WORDS
    return (
        " ".join(texts[-2:])
        if halves and len(words(texts[-2])) <= 2 * _FRAGMENT_WORDS
        else texts[-1]
    )


@cache
def care_reader(device: Device, precision: Precision) -> CareReader:
    return CareReader(loaded_starter(device, precision))
