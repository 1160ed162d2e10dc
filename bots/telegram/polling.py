"""Receives updates by long polling."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from telegram import Bot, Update

from bots.telegram.retry import Retry
from bots.telegram.updates import WANTED


async def poll(
    bot: Bot, retry: Retry, seconds: int, take: Callable[[Sequence[Update]], Awaitable[None]]
) -> None:
    """The library's own poller confirms updates before they are handled; a crash loses those."""
    await retry.until_answered(bot.delete_webhook)  # which would make every poll fail
    fetch = partial(bot.get_updates, timeout=seconds, allowed_updates=WANTED)
    offset = None
    while True:
        updates = await retry.until_answered(partial(fetch, offset))
        await take(updates)
        # An offset is dropped once it has been used, since ids start anew after a quiet week.
        offset = updates[-1].update_id + 1 if updates else None
