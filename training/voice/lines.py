"""Which lines go into a voice's bank."""

import heapq
import random
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from engine.checkpoints.voice import FORMS, Origin
from engine.model.config import RECENT_TURNS
from engine.replies.guards import Guard
from engine.text.blocklist import Blocklist
from engine.text.language import Language, language_of, words
from training.data.dialogues import Dialogue
from training.voice.manner import Manner, unmarked

NEUTRAL = tomllib.loads(Path(__file__).with_name("neutral_lines.toml").read_text("utf-8"))
_LONGEST_REPLY = 400  # characters
_LONGEST_SENTENCE = 12  # words, or Chinese characters
# Not after an abbreviation, an initial or three dots.
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)(?<![A-Z.]\.) +|(?<=[。！？])(?=\w)"
)
_QUOTES = re.compile('["“‘「(（]')
_FEWEST_FOR_A_MANNER = 5
_SPARE = 0.88


class Line(NamedTuple):
    text: str
    origin: Origin
    context: tuple[str, ...] = ()
    """What it answered."""


class Neutral(NamedTuple):
    line: Line
    """As we wrote it. Its vectors are made from this."""
    wording: str
    forms: list[float]
    """For each form, how well it suits any message of that form."""
    personal: bool = False
    """Whether it has a word or a habit that not everyone has."""


def own_replies(dialogues: Iterable[Dialogue], blocklist: Blocklist, most: int) -> list[Line]:
    """A sample in random order. Short replies come earlier, since they suit more messages."""
    rng = random.Random(0)
    every = (
        Line(d.turns[i], Origin.REPLY, d.turns[max(0, i - RECENT_TURNS) : i])
        for d in dialogues
        for i in d.learn
        if len(d.turns[i]) <= _LONGEST_REPLY
    )
    sample = heapq.nsmallest(most, every, lambda line: rng.random() * len(line.text.encode()))
    accepts = Guard([], None, blocklist).accepts
    return [line for line in dict.fromkeys(sample) if accepts(line.text)]


def sentences_of(reply: Line) -> list[Line]:
    """A long reply suits little but its own conversation. One of its sentences may suit many."""
    sentences = _SENTENCE_END.split(reply.text)
    if len(sentences) == 1 or _QUOTES.search(reply.text):
        return []
    return [
        Line(text, Origin.SENTENCE, () if place else reply.context)
        for place, text in enumerate(sentences)
        if 0 < len(words(text)) <= _LONGEST_SENTENCE
    ]


def neutral_lines(replies: Sequence[str], languages: Iterable[Language]) -> Iterator[Neutral]:
    """Ours that the speaker of `replies` might say."""
    spoken = list(map(language_of, replies))
    for language in languages:
        ours = NEUTRAL[language]
        theirs = [reply for reply, its in zip(replies, spoken, strict=True) if its == language]
        theirs = theirs if len(theirs) >= _FEWEST_FOR_A_MANNER else []
        manner = Manner(theirs, language, ours["before"], ours["after"])
        suits = {text: [_SPARE * (form == "remark") for form in FORMS] for text in ours["spare"]}
        for place, form in enumerate(FORMS):
            for text in ours[form]:
                suits.setdefault(text, [0.0] * len(FORMS))[place] = 1
        for text in filter(manner.would_say, suits):
            plain, wording = unmarked(text), manner.wording(text)
            personal = plain != text or wording != manner.wording(text, grave=True)
            yield Neutral(Line(plain, Origin.NEUTRAL), wording, suits[text], personal)
        for exchange in ours["exchanges"]:
            for text, message in product(exchange["lines"], exchange["messages"]):
                wording = manner.wording(text, exchange.get("grave", False))
                yield Neutral(Line(text, Origin.NEUTRAL, (message,)), wording, [0.0] * len(FORMS))
