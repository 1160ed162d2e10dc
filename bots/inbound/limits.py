"""Rate limits. They live in memory, since one process at a time receives for a bot."""

from collections.abc import Hashable, Mapping

from cachetools import LRUCache

REMEMBERED = 20_000
"""The size of each in-memory cache of people or chats."""
_MINUTE = 60.0


class RateLimiter:
    """Token buckets that hold a minute's allowance."""

    def __init__(self) -> None:
        self._buckets: LRUCache[str, tuple[float, float]] = LRUCache(REMEMBERED)

    def admit(self, rates: Mapping[str, int], now: float) -> bool:
        """Take from all of these buckets or none, so one person's flood cannot drain a chat's."""
        levels = {}
        for key, rate in rates.items():
            if rate:
                level, then = self._buckets.get(key, (rate, now))
                levels[key] = min(rate, level + (now - then) * rate / _MINUTE)
        if any(level < 1 for level in levels.values()):
            return False
        self._buckets.update({key: (level - 1, now) for key, level in levels.items()})
        return True


class NoticeThrottle:
    """Lets a notice through once, and again only after a minute without its cause."""

    def __init__(self) -> None:
        self._latest: LRUCache[Hashable, float] = LRUCache(REMEMBERED)

    def is_first(self, key: Hashable, now: float) -> bool:
        latest, self._latest[key] = self._latest.get(key), now
        return latest is None or now - latest > _MINUTE
