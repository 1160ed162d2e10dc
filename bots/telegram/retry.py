"""Repeats the calls that the bot cannot do without: logging in and receiving."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from telegram.error import Conflict, InvalidToken, TelegramError

from bots.state.health import Health
from bots.telegram.client import WRONG_TOKEN, asked_wait, reason
from engine.errors import BackchatError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 15.0
_CONFLICT_OVER_SECONDS = 600
T = TypeVar("T")
log = logging.getLogger(__name__)


class Retry:
    """Logs one warning for each spell of trouble, however many calls fail in it."""

    def __init__(self, token: str, health: Health) -> None:
        self._token, self._health = token, health
        self._last_conflict = float("-inf")

    async def until_answered(self, call: Callable[[], Awaitable[T]]) -> T:
        pause, warned = _FIRST_PAUSE, False
        while True:
            try:
                result = await call()
            except InvalidToken:
                raise BackchatError(WRONG_TOKEN) from None
            except TelegramError as error:
                why = reason(error, self._token)
                self._health.down("Telegram", why)
                if isinstance(error, Conflict):
                    self._note_conflict()
                elif not warned:
                    warned = True
                    log.warning("Telegram is unavailable (%s); trying until it is back", why)
                await asyncio.sleep(asked_wait(error) or pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._health.up("Telegram")
                if warned:
                    log.info("Telegram is back")
                return result

    def _note_conflict(self) -> None:
        # Two pollers win in turns, so a poll that works does not mean that the conflict is over.
        now = time.monotonic()
        if now - self._last_conflict > _CONFLICT_OVER_SECONDS:
            log.warning(
                "Another program takes this bot's Telegram messages, by polling or by a webhook; "
                "stop it, or get a bot of its own from @BotFather"
            )
        self._last_conflict = now
