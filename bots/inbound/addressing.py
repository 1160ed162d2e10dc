"""Whether a message is for the bot, and whose question it asks."""

import random
import re
from dataclasses import replace
from functools import cache

from bots.commands.table import COMMANDS
from bots.platform import Incoming
from bots.settings import Trigger
from engine.text.language import HAN, fold, words

_BROADCAST = re.compile(r"@(everyone|here)\b", re.ASCII)
_LETTER = rf"[^\W{HAN}]"
"""Of the scripts that put spaces between words."""
_LINK = re.compile(r"\bhttps?://\S+", re.ASCII)
_POINTING_ENGLISH = """a above an answer answers any anyone bot can chime could do explain for have
    he help her here hey hi him idea ideas in it know look on one out over please pls plz q
    question reply see she take tell thank thanks that the them this thoughts thx to u us will
    with would ya you"""
_POINTING_CHINESE = (
    "你您来來请請麻烦煩帮幫忙回答复覆解一下这這个個条條那问問题題看知道吗嗎呢吧啊呀"
    "他她们們上面楼樓的能可以不告诉訴说說谢謝了给給快"
)
_POINTING = frozenset([*_POINTING_ENGLISH.split(), *_POINTING_CHINESE])
"""The words of "can you answer this one?" and its like."""


@cache
def _calling(name: str) -> re.Pattern[str]:
    """The name as a word of its own. Chinese has no spaces, so there it may stand anywhere."""
    folded = fold(name)
    pattern = re.escape(folded)
    if re.match(_LETTER, folded[0]):  # nor is it part of an address, or the thing in "a mocha"
        pattern = rf"(?<!{_LETTER})(?<!{_LETTER}[.@/-])(?<!\ba )(?<!\ban ){pattern}"
    if re.match(_LETTER, folded[-1]):
        pattern = rf"{pattern}(?![.@/-]?{_LETTER})"
    elif len(folded) == 1:  # one character is part of too many words
        pattern = rf"(?<!\w){pattern}(?!\w)"
    return re.compile(pattern)


def noticing_name(incoming: Incoming, name: str) -> Incoming:
    """Calling the bot by its name counts as a mention."""
    if not name or incoming.command or is_invited(incoming):
        return incoming
    return replace(incoming, addressed=bool(_calling(name).search(fold(_unlinked(incoming.text)))))


def _unlinked(text: str) -> str:
    return _LINK.sub(" ", text)


def is_invited(incoming: Incoming) -> bool:
    return incoming.direct or incoming.addressed or incoming.command in COMMANDS


def should_answer(incoming: Incoming, trigger: Trigger, chance: float) -> bool:
    """With the trigger `questions`, the worker has the last word."""
    if is_invited(incoming):
        return True
    text = incoming.text.strip()
    if trigger == "mention" or incoming.command or not text or _BROADCAST.search(text):
        return False
    if trigger != "sometimes":
        return True
    # Seeded by the message, so that one which is delivered again gets the same decision.
    return random.Random(f"{incoming.chat} {incoming.id}").random() < chance


def shown_text(incoming: Incoming) -> str | None:
    """`quoted_text`, if the message calls the bot to it."""
    calls = incoming.command == "chat" or (incoming.addressed and not incoming.command)
    return incoming.quoted_text if calls and not incoming.direct else ""


def only_points(text: str, name: str) -> bool:
    """Whether the text asks nothing of its own."""
    return _POINTING.issuperset(words(_calling(name).sub(" ", fold(text)) if name else text))
