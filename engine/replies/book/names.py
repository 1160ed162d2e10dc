"""Finds the name that a person gives. Patterns find the place; the encoder tells it from a mood."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.backends.base import Floats
from engine.replies.book.meaning import Meanings
from engine.text.language import HAN, language_of

_WORD = r"[A-Za-zÀ-ÖØ-öø-ɏ]{2,20}(?:['’-][A-Za-z]{1,20})?"
_GREETING = (
    r"(?:(?:hi|hello|hey|hiya|yo|good (?:morning|afternoon|evening)|morning|there|all|everyone|guys"
    r"|oh|ok|no|sorry|well|and|btw|by the way|actually|(?:nice|pleased) to meet (?:you|u)|please)\b"
    r"|[你您]好[呀啊]?|大家好|哈[喽囉]|嗨|[对對]了|其[实實]|不[对對是]|以[后後]|很高[兴興][认認][识識]你"
    r"|[请請]多[关關]照|[\W_])"
)
_ONLY_GREETINGS = re.compile(rf"{_GREETING}*+", re.IGNORECASE)
_STATED = (
    r"my (?:first )?name(?:['’]?s| is)|(?:the )?name['’]s|i(?:['’]?m| am) called|i go by"
    r"|(?:(?:you|u) can |just |people |friends |everyone )?calls? me"
    r"|我的?名字(?:是|叫做?)|我叫做?|你?(?:可以|就|请|請)?叫我"
)
_INTRODUCTION = re.compile(
    rf"(?:^|(?<=[,.!?;，。！？；～~\n])|(?<=[{HAN}] )|(?<= and )){_GREETING}{{0,8}}?"
    rf"(?:(?P<stated>{_STATED})|i['’]?m|i am|this is|it['’]s|我是) ?(?<![a-z](?=[a-z]))"
    rf"(?P<name>{_WORD}(?: (?!and\b|btw\b|here\b){_WORD})??|[{HAN}]{{2,4}}?)"
    r"(?: here)?(?:就[好行]了?|就可以了?|[吧啊呀哦啦])?"
    rf"(?= ?$| ?[^\w\s'’?？-]| (?:and|btw|by the way|from|but|nice|what|who|-)\b|(?<=[{HAN}]) )",
    re.IGNORECASE,
)
_READ_CHARACTERS = 300
_STATED_BIAS, _CAPITAL_BIAS, _NEEDED = 4.0, 2.0, 1.5  # in logits


class Introduction(NamedTuple):
    name: str
    is_all: bool
    """The message says nothing else but greetings."""


def name_probe(name: str) -> str:
    """The one sentence in which the encoder reads every candidate."""
    return f"我是{name}" if language_of(name) == "zh" else f"I'm {name}"


def name_logits(head: Mapping[str, Floats], vectors: Floats) -> Floats:
    return vectors @ head["name"] + head["name_bias"]


def introduction(meanings: Meanings, text: str) -> Introduction | None:
    for found in reversed(list(_INTRODUCTION.finditer(text[:_READ_CHARACTERS]))):
        name = found["name"]
        (logit,) = name_logits(meanings.head, meanings[name_probe(name)].vector[np.newaxis])
        if logit + _STATED_BIAS * bool(found["stated"]) + _CAPITAL_BIAS * name.istitle() > _NEEDED:
            rest = text[: found.start()] + text[found.end() :]
            shown = name.title() if name.islower() else name
            return Introduction(shown, bool(_ONLY_GREETINGS.fullmatch(rest)))
    return None
