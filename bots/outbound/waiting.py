"""For a message that has waited a while: shows typing, or says that no worker is running."""

import asyncio
import time

from cachetools import TTLCache

from bots.locales import say
from bots.state.bot import Bot
from engine.queue.messages import Message
from engine.replies.self_harm import speaks_of_self_harm

SLOW_SECONDS = 1.5
_TICK_SECONDS = 0.5
_TYPING_SECONDS = 4.5  # Telegram shows it for five
_TYPING_CHATS, _TYPING_STARTS = 20, 2
"""In each tick: how many chats are checked, and in how many typing is started."""


class WaitingNotifier:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._typing: TTLCache[str, bool] = TTLCache(_TYPING_CHATS, _TYPING_SECONDS)
        self._notified: set[tuple[str, str]] = set()

    async def run(self) -> None:
        # A worker that restarts needs no notice, and nor does one that starts along with the bot.
        # Counted in ticks, since heartbeats also lapse while the store is away or the host sleeps.
        missed_for = 0.0
        grace = self._bot.settings.takeover_seconds / 3
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if not (slow := await self._waiting(_TYPING_CHATS, SLOW_SECONDS)):
                self._notified.clear()
            if await self._bot.selector.workers():
                missed_for, self._bot.is_away = 0.0, False
                await self._show_typing(slow)
            elif (missed_for := missed_for + _TICK_SECONDS) > grace:
                self._bot.is_away = True
                await self._report_no_worker(grace)

    async def _waiting(self, count: int, seconds: float) -> list[Message]:
        oldest = await self._bot.store.oldest_waiting(self._bot.account, count)
        return [
            m for m in oldest if not (m.uninvited or m.skipped) and time.time() - m.at > seconds
        ]

    async def _show_typing(self, slow: list[Message]) -> None:
        due = {m.chat.place: m.chat for m in slow if m.chat.place not in self._typing}
        for place, chat in list(due.items())[:_TYPING_STARTS]:
            self._typing[place] = True
            await self._bot.platform.show_typing(chat)

    async def _report_no_worker(self, grace: float) -> None:
        """Once for each chat: its oldest message stays the same, and gives the notice its id."""
        for message in await self._waiting(2 * self._bot.settings.bot_queue, grace):
            if (key := (message.chat.place, message.id)) not in self._notified:
                self._notified.add(key)
                is_cry = speaks_of_self_harm(message.text)
                notice = message.for_meanwhile("care" if is_cry else "away")
                text = say(message.language, "busy_care" if is_cry else "away")
                await self._bot.store.post(notice.reply(text, time.time()))
        await asyncio.sleep(min(grace / 5, 1.0))
