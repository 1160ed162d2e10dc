"""Receives updates by long polling."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from telegram import Bot, Update

from bots.telegram.retry import Retry
from bots.telegram.updates import WANTED

OFFSET_SECONDS = 86_400
"""How long an offset is kept through a silence. After a week of one, the ids start anew."""
_SHORTEST_EMPTY_POLL = 0.1  # against a server that holds no poll


async def poll(
    bot: Bot, retry: Retry, seconds: int, take: Callable[[Sequence[Update]], Awaitable[None]]
) -> None:
    """The library's own poller confirms updates before they are handled; a crash loses those."""
    await retry.until_answered(bot.delete_webhook)  # which would make every poll fail
    fetch = partial(bot.get_updates, timeout=seconds, allowed_updates=WANTED)
    offset, last_heard = None, 0.0
    while True:
        started = time.monotonic()
        updates = await retry.until_answered(partial(fetch, offset))
        await take(updates)
        if updates:
            offset, last_heard = updates[-1].update_id + 1, time.time()
        else:
            offset = offset if time.time() - last_heard < OFFSET_SECONDS else None
            await asyncio.sleep(started + _SHORTEST_EMPTY_POLL - time.monotonic())
