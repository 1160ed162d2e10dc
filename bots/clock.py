"""A platform's own time, from the Date header of its answers."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


class PlatformClock:
    """With it, a host whose clock is wrong does not take new messages for old ones."""

    def __init__(self) -> None:
        self._ahead = 0.0

    def set(self, date_header: str | None) -> None:
        with suppress(ValueError):
            # The header leaves out the fraction of a second.
            self._ahead = parsedate_to_datetime(date_header or "").timestamp() + 0.5 - time.time()

    def now(self) -> float:
        return time.time() + self._ahead

    def to_local(self, platform_time: float) -> float:
        return min(platform_time - self._ahead, time.time())
