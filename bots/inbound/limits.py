"""Rate limits, which live in memory, since one process at a time receives for a bot."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from bots.platform import Incoming
from bots.state.bot import Bot

REMEMBERED = 20_000
"""The size of each in-memory cache of people or chats."""
_MINUTE = 60.0
_CHAT_BURST = 100  # five minutes of replies in a Telegram group


class Rate(NamedTuple):
    per_minute: float
    """0 means no limit."""
    at_once: int


CRIES_FOR_HELP = Rate(3, 3)
"""They pass every other limit, up to this one."""


def rates_for(bot: Bot, incoming: Incoming, for_worker: bool, backlog: bool) -> dict[str, Rate]:
    """The limits that a message counts against, by the name of their bucket."""
    user_rate, chat_rate, room = bot.settings.user_rate, bot.settings.chat_rate, incoming.chat.room
    # Commands count apart, so that a flood of messages keeps nobody from /forget.
    person = incoming.author if for_worker else f"{incoming.author} commands"
    rates = {person: Rate(user_rate, user_rate)}
    if chat_rate is not None:
        if for_worker:
            rates[room] = Rate(chat_rate, chat_rate)
    elif not backlog:  # of which each person's part needs only one send
        sends = bot.platform.sends_per_minute(incoming.chat)
        if for_worker:
            rates[room] = Rate(sends, _CHAT_BURST)
        if user_rate and not incoming.direct:  # nobody may use up a group's sends alone
            rates[f"{person} {room}"] = Rate(sends / 2, user_rate)
    return rates


def rates_for_overhearing(bot: Bot, incoming: Incoming) -> dict[str, Rate]:
    """A bucket of its own, so that chatter uses up nothing that a question to the bot needs."""
    return {f"{incoming.author} overheard": Rate(bot.settings.user_rate, bot.settings.user_rate)}


class RateLimiter:
    """Token buckets."""

    def __init__(self) -> None:
        self._buckets: LRUCache[str, tuple[float, float]] = LRUCache(REMEMBERED)

    def admit(self, rates: Mapping[str, Rate], written_at: float) -> bool:
        """Take from all of these buckets or none, so one person's flood cannot drain a chat's."""
        levels = {}
        for key, rate in rates.items():
            if rate.per_minute:
                level, then = self._buckets.get(key, (rate.at_once, written_at))
                gain = max(written_at - then, 0) * rate.per_minute / _MINUTE
                levels[key] = min(rate.at_once, level + gain)
                self._buckets[key] = levels[key], written_at
        if any(level < 1 for level in levels.values()):
            return False
        self._buckets.update({key: (level - 1, written_at) for key, level in levels.items()})
        return True


class NoticeThrottle:
    """Lets a notice through once, and again only after a minute without its cause."""

    def __init__(self) -> None:
        self._latest: LRUCache[Hashable, float] = LRUCache(REMEMBERED)

    def is_first(self, key: Hashable, now: float) -> bool:
        latest, self._latest[key] = self._latest.get(key), now
        return latest is None or now - latest > _MINUTE
