"""Finds out whether a send arrived although its answer did not, so that it is not repeated.

Telegram takes no key against repeats, and shows a bot no history. But it numbers messages in their
order, and lets a bot edit only its own. So each id since the send that nothing accounts for is
given an edit that changes nothing: if Telegram says just that, the message is the bot's.
"""

import time
from itertools import count
from typing import Any

from cachetools import LRUCache
from telegram import Bot
from telegram.error import BadRequest, Forbidden, InvalidToken

from bots.telegram.client import call_raw

_FIRST_SUPERGROUP = -1_000_000_000_000
_MOST_TRIES = 60
_BEYOND_LATEST = 5  # others' messages that no poll has brought yet may come first
_BEYOND_AFTER_TAKEOVER = 40  # and so may all that the last process had in flight
_REMEMBERED = 20_000


def _numbering(chat: int) -> int:
    """A supergroup has its own. A bot's direct chats and basic groups share one."""
    return chat if chat < _FIRST_SUPERGROUP else 0


class Receipts:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._known: LRUCache[tuple[int, int], bool] = LRUCache(_REMEMBERED)
        self._latest: LRUCache[int, int] = LRUCache(_REMEMBERED)
        self._since = time.time()

    def start_anew(self) -> None:
        """Another process may have sent messages since the latest that this one knows."""
        self._latest.clear()
        self._since = time.time() + 1  # a message's date is only so exact

    def note(self, chat: int, message: int, written_at: float = float("inf")) -> None:
        numbering = _numbering(chat)
        self._known[numbering, message] = True
        if written_at > self._since:
            self._latest[numbering] = max(message, self._latest.get(numbering, 0))

    def latest(self, chat: int) -> int | None:
        """No message of the bot's in this chat has a higher id."""
        return self._latest.get(_numbering(chat))

    async def has_own_message(self, chat: int, after: int, buttons: Any) -> bool:
        """False where it is not sure. Raises TelegramError if another try may tell."""
        unknown = (n for n in count(after + 1) if (_numbering(chat), n) not in self._known)
        is_inherited = _numbering(chat) == 0 and (
            not self.latest(chat) or (0, after) not in self._known
        )
        beyond = _BEYOND_AFTER_TAKEOVER if is_inherited else _BEYOND_LATEST
        for message, _ in zip(unknown, range(_MOST_TRIES), strict=False):
            if message > max(after, self.latest(chat) or 0) + beyond:
                break
            edit = {"chat_id": chat, "message_id": message, "reply_markup": buttons}
            try:
                await call_raw(self._bot, "editMessageReplyMarkup", edit)
            except (Forbidden, InvalidToken):
                break
            except BadRequest as error:
                if "not modified" not in error.message:
                    continue
            self.note(chat, message)
            return True
        return False
