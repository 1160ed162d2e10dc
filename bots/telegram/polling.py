"""Receives updates by long polling."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from telegram import Bot, Update
from telegram.error import TelegramError

from bots.telegram.client import INVALID_ANSWER, read_update
from bots.telegram.retry import Retry
from bots.telegram.updates import WANTED

OFFSET_SECONDS = 86_400
"""How long an offset is kept through a silence. After a week of one, the ids start anew."""
_SHORTEST_EMPTY_POLL = 0.1  # against a server that holds no poll


async def _fetch(bot: Bot, offset: int | None, seconds: int) -> list[Update]:
    """Not `get_updates`, where one update that cannot be read fails them all."""
    call = {"offset": offset, "timeout": seconds, "allowed_updates": WANTED}
    patience = seconds + (bot.request.read_timeout or 0)
    answer = await bot._post("getUpdates", call, read_timeout=patience)
    if not (isinstance(answer, list) and all(map(_has_id, answer))):
        raise TelegramError(INVALID_ANSWER)
    return [read_update(update, bot) for update in answer]


def _has_id(update: object) -> bool:
    return isinstance(update, dict) and isinstance(update.get("update_id"), int)


async def poll(
    bot: Bot, retry: Retry, seconds: int, take: Callable[[Sequence[Update]], Awaitable[None]]
) -> None:
    """The library's own poller confirms updates before they are handled; a crash loses those."""
    await retry.until_answered(bot.delete_webhook)  # which would make every poll fail
    offset, last_heard = None, 0.0
    while True:
        started = time.monotonic()
        updates = await retry.until_answered(partial(_fetch, bot, offset, seconds))
        await take(updates)
        if updates:
            offset, last_heard = updates[-1].update_id + 1, time.time()
        else:
            offset = offset if time.time() - last_heard < OFFSET_SECONDS else None
            await asyncio.sleep(started + _SHORTEST_EMPTY_POLL - time.monotonic())
