"""Two files, in which line N of the second answers line N of the first.

Weibo STC is such a pair, whose posts carry topics, credits and placeholders for links.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from engine.errors import BackchatError
from training.data.dialogues import Dialogue
from training.data.readers.source import Item, Source

_SIDES = [
    (re.compile(rf"(?<![a-z])(?:{names})s?(?![a-z])"), side)
    for side, names in enumerate(
        [
            "post|question|query|ask|prompt|source|src|input|enc|from|q|问题|问",
            "response|answer|reply|replies|comment|target|tgt|output|dec|to|a|回答|答案|答",
        ]
    )
]
_WEIBO_CREDIT = (
    r"\s*(?:转|via|来自|来源|图片?\s*(?:来自|转|via|by|[:：/])|网传|by\b|摄影\s*[:：]|文\s*/)"
)
_WEIBO_CLUTTER = re.compile(
    "|".join(
        [
            r"(?:[:：]\s*)?(?<![a-z])alink(?![a-z])",
            r"#[^#]{1,60}#",
            r"【[^【】]{0,60}】",
            rf"[「（(\[『]{_WEIBO_CREDIT}[^「」（）()\[\]『』]{{0,60}}(?:[」）)\]』]|$)",
        ]
    ),
    re.IGNORECASE,
)


def _halves(source: Source) -> set[tuple[int, str]]:
    """Each way to read the name as one side, with the part that both sides would share."""
    name = source.name
    return {
        (side, f"{name[: word.start()]}*{name[word.end() :]}")
        for pattern, side in _SIDES
        for word in pattern.finditer(name)
    }


def _by_name(source: Source) -> tuple[Source, Source] | None:
    for side, shared in sorted(_halves(source)):
        for other in source.siblings():
            if (1 - side, shared) in _halves(other):
                return (other, source) if side else (source, other)
    return None


def recognises(source: Source) -> bool:
    return _by_name(source) is not None


def files(source: Source, given: Sequence[Source]) -> tuple[Source, ...]:
    if pair := _by_name(source):
        return pair
    if len(given) != 2:
        raise BackchatError(f"{source} has no partner; name two files, the questions first")
    return tuple(given)


def read(questions: Source, answers: Source) -> Iterator[Item]:
    absent = (0, "")
    for (asked, question), (answered, answer) in zip_longest(
        questions.lines(), answers.lines(), fillvalue=absent
    ):
        if asked and answered:
            yield Dialogue((question, answer), (1,))
        elif (question + answer).strip():
            # One lost line shifts every later answer, and nothing shows where it was lost.
            shorter, longer = (answers, questions) if asked else (questions, answers)
            raise BackchatError(
                f"{longer} has a line {asked or answered:,} but {shorter} does not, so the pairs "
                "may be shifted; give both files the same number of lines"
            )


def recognises_weibo(source: Source) -> bool:
    return recognises(source) and any(
        "weibo" in half.name or "alink" in half.head.split() for half in files(source, [])
    )


def strip_weibo_markup(text: str) -> str:
    return _WEIBO_CLUTTER.sub(" ", text).lstrip(" ，。：")
