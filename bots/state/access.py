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
FORMER_NAMES = "formerly"
"""The table of moved rooms' earlier names, which the lists in the settings may still use."""
Access = Literal["allowed", "unlisted", "blocked"]
_LONGEST_TARGET = 64  # a platform and two ids of 20 digits, with room for spaces


def _access_of(
    author: str, names: set[str], settings: BotSettings, blocked: Collection[str]
) -> Access:
    """The block list overrides the allow list, and neither applies to the operator's admins."""
    if author in settings.admins:
        return "allowed"
    if any(name in settings.block or name in blocked for name in names):
        return "blocked"
    return "unlisted" if settings.allow and names.isdisjoint(settings.allow) else "allowed"


async def check_access(
    store: Store, settings: BotSettings, batch: Sequence[Incoming]
) -> list[Access]:
    # A chat can also be listed by its id alone, which no other chat or person of its platform has.
    names = [
        {i.author, i.chat.room, f"{i.chat.platform}:{i.chat.chat}", *i.memberships} for i in batch
    ]
    if settings.allow or settings.block:
        formerly = await store.read(FORMER_NAMES, [i.chat.room for i in batch])
        names = [known | {formerly[n] for n in known if n in formerly} for known in names]
    blocked = await store.read(BLOCKED, list(set().union(*names)))
    return [_access_of(i.author, n, settings, blocked) for i, n in zip(batch, names, strict=True)]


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
