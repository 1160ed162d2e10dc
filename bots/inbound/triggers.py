"""Which messages are for the bot, and what is stored of those."""

import random
import re

from bots.commands.table import COMMANDS
from bots.platform import Incoming
from bots.settings import Trigger
from bots.state.rooms import Preferences
from engine.queue.messages import Message
from engine.text.language import Language

MAX_CHARACTERS = 4096
"""A longer message keeps its end; no model reads more than that."""
_BROADCAST = re.compile(r"@(everyone|here)\b", re.ASCII)


def is_invited(incoming: Incoming) -> bool:
    return incoming.direct or incoming.addressed or incoming.command in COMMANDS


def should_answer(incoming: Incoming, trigger: Trigger, chance: float) -> bool:
    if is_invited(incoming):
        return True
    text = incoming.text.strip()
    if trigger == "mention" or incoming.command or not text or _BROADCAST.search(text):
        return False
    # Seeded by the message, so that one which is delivered again meets the same fate.
    return trigger == "all" or random.Random(f"{incoming.chat} {incoming.id}").random() < chance


def to_message(incoming: Incoming, chosen: Preferences, language: Language, now: float) -> Message:
    apart = chosen.memory == "member" and not incoming.direct
    retry = incoming.command == "retry"
    # JSON can carry half of a surrogate pair, which no store could write.
    text = incoming.text.strip()[-MAX_CHARACTERS:].encode(errors="replace").decode()
    return Message(
        chat=incoming.chat._replace(member=incoming.author.partition(":")[2] if apart else ""),
        id=incoming.id,
        author=incoming.author,
        text="" if retry else text,
        at=now,
        language=language if chosen.language == "auto" else chosen.language,
        route=incoming.route,
        uninvited=chosen.trigger == "sometimes" and not is_invited(incoming),
        retry=retry,
    )
