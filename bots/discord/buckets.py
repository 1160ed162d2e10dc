"""Forgets the library's rate limit for a channel once that has run out.

The library keeps each for five minutes, and looks at them all for every new one, so a bot that
writes to many channels would grow and slow down.
"""

import time

from discord.http import HTTPClient, Ratelimit

IDLE_SECONDS = 2.0


def _is_spent(bucket: Ratelimit) -> bool:
    idle = bucket._loop.time() - bucket._last_request >= IDLE_SECONDS
    in_use = bucket.outgoing or bucket._pending_requests
    return idle and not in_use and (bucket.expires is None or bucket.is_expired())


def forget_spent_buckets(http: HTTPClient) -> None:
    last_look = 0.0

    def look() -> None:
        nonlocal last_look
        if time.monotonic() - last_look >= IDLE_SECONDS:
            last_look = time.monotonic()
            for key in [key for key, bucket in http._buckets.items() if _is_spent(bucket)]:
                del http._buckets[key]

    http._try_clear_expired_ratelimits = look  # type: ignore[method-assign]
