"""Who is answered: the allow and block lists, which hold numeric ids."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from bots.platform import Incoming
from bots.registry import platforms
from bots.settings import LISTABLE, BotSettings, split_ids
from engine.queue.messages import ChatKey
from engine.queue.store.base import Store

BLOCKED = "blocked"
"""The table of /block, which adds to BACKCHAT_BLOCK."""
FORMERLY = "formerly"
"""A moved room's earlier name, by which the lists in the settings still know it."""
Standing = Literal["welcome", "unlisted", "blocked"]
_LONGEST_TARGET = 64  # a platform and two ids of 20 digits, with room for spaces


def standing(
    author: str, names: set[str], settings: BotSettings, blocked: Collection[str]
) -> Standing:
    """A block beats an allowance, and neither applies to the operator's admins."""
    if author in settings.admins:
        return "welcome"
    if any(name in settings.block or name in blocked for name in names):
        return "blocked"
    return "unlisted" if settings.allow and names.isdisjoint(settings.allow) else "welcome"


async def standings(
    store: Store, settings: BotSettings, batch: Sequence[Incoming]
) -> list[Standing]:
    # A chat also goes by its own id alone, which no other chat or person of its platform has.
    names = [
        {i.author, i.chat.room, f"{i.chat.platform}:{i.chat.chat}", *i.memberships} for i in batch
    ]
    if settings.allow or settings.block:
        formerly = await store.read(FORMERLY, [i.chat.room for i in batch])
        names = [known | {formerly[n] for n in known if n in formerly} for known in names]
    blocked = await store.read(BLOCKED, list(set().union(*names)))
    return [standing(i.author, n, settings, blocked) for i, n in zip(batch, names, strict=True)]


def parse_target(text: str, chat: ChatKey) -> str | None:
    """The list entry that an admin in `chat` means, who may leave out the platform."""
    if len(text) > _LONGEST_TARGET:
        return None
    match split_ids(text):
        case ["here"]:
            return chat.room
        case [word]:
            spec = platforms().get(chat.platform)
            for shorthand, entry in spec.shorthands.items() if spec else ():
                word = re.sub(shorthand, entry.format(bot=chat.bot), word)
            if word.startswith("-"):  # no person has such an id
                return None
            return next(filter(LISTABLE.fullmatch, [word, f"{chat.platform}:{word}"]), None)
    return None
