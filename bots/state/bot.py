"""What the parts of one running bot share: each room's settings, and the allow and block lists."""

import logging
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from bots.platform import Incoming, Platform
from bots.registry import platforms
from bots.settings import LISTABLE, BotSettings, MemoryScope, Trigger, split_ids
from engine.queue.messages import ChatKey, Record
from engine.queue.store.base import Store
from engine.queue.switch import ModelSelector
from engine.queue.taught import TaughtAnswers

BLOCKED = "blocked"
"""The table of /block, which adds to BACKCHAT_BLOCK."""
FORMER_NAMES = "formerly"
"""The table of moved rooms' earlier names, which the lists in the settings may still use."""
Access = Literal["allowed", "unlisted", "blocked"]
_LONGEST_TARGET = 64  # a platform and two ids of 20 digits, with room for spaces
_PREFERENCES = "preferences"
LanguageChoice = Literal["auto", "en", "zh"]
CHOICES: dict[str, tuple[str, ...]] = {
    "trigger": get_args(Trigger),
    "memory": get_args(MemoryScope),
    "language": get_args(LanguageChoice),
}
log = logging.getLogger(__name__)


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


class Preferences(Record):
    trigger: Trigger
    memory: MemoryScope
    language: LanguageChoice = "auto"


@dataclass
class Bot:
    platform: Platform
    account: str
    store: Store
    selector: ModelSelector
    settings: BotSettings
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=500))
    """Seconds from message to delivered answer, for the latest answers."""
    is_away: bool = False
    """No worker has run for some seconds."""

    async def preferences(self, rooms: Sequence[str]) -> dict[str, Preferences]:
        defaults = Preferences(trigger=self.settings.trigger, memory=self.settings.memory)
        found = dict.fromkeys(rooms, defaults)
        keys = [f"{room} {name}" for room in found for name in CHOICES]
        for key, value in (await self.store.read(_PREFERENCES, keys)).items():
            room, name = key.split()
            if value in CHOICES[name]:
                found[room] = found[room].model_copy(update={name: value})
        return found

    async def choose(self, room: str, name: str, value: str) -> None:
        """Each choice is stored by itself, so that the others follow the operator's settings."""
        await self.store.put(_PREFERENCES, f"{room} {name}", value)

    async def needs_every_message(self) -> bool:
        """Whether the default trigger or any room's is more than a mention."""
        prefix, chosen = f"{self.account}:", (await self.store.read(_PREFERENCES)).items()
        own = (v for k, v in chosen if k.startswith(prefix) and k.endswith(" trigger"))
        return {self.settings.trigger, *own} != {"mention"}

    async def move_room(self, old: str, new: str) -> None:
        """Safe to repeat. Messages move last, so that the room's own model answers them."""
        await self.store.put(FORMER_NAMES, new, old)
        await self.store.rename(BLOCKED, old, new)
        for name in CHOICES:
            await self.store.rename(_PREFERENCES, f"{old} {name}", f"{new} {name}")
        await self.selector.move(old, new)
        await TaughtAnswers(self.store).move(old, new)
        await self.store.move(old, new)
        log.info("%s is now %s", old, new)

    async def remove_room(self, scope: str) -> None:
        """The operator's lists stay, or adding the bot again would lift a block."""
        await self.store.clear(scope)
        for name in CHOICES:
            await self.store.put(_PREFERENCES, f"{scope} {name}", None)
        await self.selector.pin(scope, None)
        await TaughtAnswers(self.store).clear(scope)
        log.debug("Erased %s, which the bot has lost", scope)

    async def check_access(self, batch: Sequence[Incoming]) -> list[Access]:
        """The block list overrides the allow list, and neither applies to the operator's admins."""
        settings = self.settings
        # A chat can also be listed by its id alone, which nothing else on its platform has.
        names = [
            {i.author, i.chat.room, f"{i.chat.platform}:{i.chat.chat}", *i.memberships}
            for i in batch
        ]
        if settings.allow or settings.block:
            formerly = await self.store.read(FORMER_NAMES, [i.chat.room for i in batch])
            names = [known | {formerly[n] for n in known if n in formerly} for known in names]
        blocked = await self.store.read(BLOCKED, list(set().union(*names)))

        def access(incoming: Incoming, known: set[str]) -> Access:
            if incoming.author in settings.admins:
                return "allowed"
            if any(name in settings.block or name in blocked for name in known):
                return "blocked"
            return "unlisted" if settings.allow and known.isdisjoint(settings.allow) else "allowed"

        return list(map(access, batch, names))
