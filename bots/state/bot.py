"""What the parts of one running bot share, and each room's own settings."""

import logging
from collections import deque
from collections.abc import Sequence
from typing import Literal, get_args

from bots.platform import Platform
from bots.settings import BotSettings, MemoryScope, Trigger
from bots.state.access import BLOCKED, FORMER_NAMES
from engine.queue.messages import Record
from engine.queue.store.base import Store
from engine.queue.switch import ModelSelector

_PREFERENCES = "preferences"
LanguageChoice = Literal["auto", "en", "zh"]
CHOICES: dict[str, tuple[str, ...]] = {
    "trigger": get_args(Trigger),
    "memory": get_args(MemoryScope),
    "language": get_args(LanguageChoice),
}
log = logging.getLogger(__name__)


class Preferences(Record):
    trigger: Trigger
    memory: MemoryScope
    language: LanguageChoice = "auto"


class Rooms:
    """Stores each /settings choice by itself, so that the others follow the operator's settings."""

    def __init__(self, store: Store, selector: ModelSelector, settings: BotSettings) -> None:
        self._store, self._selector = store, selector
        self._defaults = Preferences(trigger=settings.trigger, memory=settings.memory)

    async def preferences(self, rooms: Sequence[str]) -> dict[str, Preferences]:
        found = dict.fromkeys(rooms, self._defaults)
        keys = [f"{room} {name}" for room in found for name in CHOICES]
        for key, value in (await self._store.read(_PREFERENCES, keys)).items():
            room, name = key.split()
            if value in CHOICES[name]:
                found[room] = found[room].model_copy(update={name: value})
        return found

    async def choose(self, room: str, name: str, value: str) -> None:
        await self._store.put(_PREFERENCES, f"{room} {name}", value)

    async def need_every_message(self, account: str) -> bool:
        """Whether the default trigger or any room's is more than a mention."""
        chosen = (await self._store.read(_PREFERENCES)).items()
        own = (v for k, v in chosen if k.startswith(f"{account}:") and k.endswith(" trigger"))
        return {self._defaults.trigger, *own} != {"mention"}

    async def move(self, old: str, new: str) -> None:
        """Safe to repeat. Messages move last, so that the room's own model answers them."""
        await self._store.put(FORMER_NAMES, new, old)
        await self._store.rename(BLOCKED, old, new)
        for name in CHOICES:
            await self._store.rename(_PREFERENCES, f"{old} {name}", f"{new} {name}")
        await self._selector.move(old, new)
        await self._store.move(old, new)
        log.info("%s is now %s", old, new)

    async def remove(self, scope: str) -> None:
        """The operator's lists stay, or adding the bot again would lift a block."""
        await self._store.clear(scope)
        for name in CHOICES:
            await self._store.put(_PREFERENCES, f"{scope} {name}", None)
        await self._selector.pin(scope, None)
        log.debug("Erased %s, which the bot has lost", scope)


class Bot:
    def __init__(
        self,
        platform: Platform,
        account: str,
        store: Store,
        selector: ModelSelector,
        settings: BotSettings,
    ) -> None:
        self.platform, self.account = platform, account
        self.store, self.selector, self.settings = store, selector, settings
        self.rooms = Rooms(store, selector, settings)
        self.latencies: deque[float] = deque(maxlen=500)
        """Seconds from message to delivered answer, for the latest answers."""
