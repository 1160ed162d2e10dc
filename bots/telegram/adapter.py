"""Telegram as a `Platform`: long polling in, plain text out."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from telegram import Bot, LinkPreviewOptions, ReplyParameters, Update
from telegram.constants import FloodLimit, MessageLimit
from telegram.error import BadRequest, ChatMigrated, Forbidden, TelegramError

from bots.commands import COMMANDS
from bots.platform import Platform, Receiver, SendLater, Undeliverable
from bots.telegram.client import asked_wait, open_bot, reason
from bots.telegram.incoming import translate
from bots.telegram.outgoing import defuse
from bots.telegram.retry import Retry
from bots.text import split
from engine.errors import BackchatError
from engine.messages import ChatKey, Reply
from engine.settings import Settings
from engine.text.language import Language

_MENUS: dict[Language, str | None] = {"en": None, "zh": "zh"}
"""Telegram's code for each menu. The one without a code serves all other languages."""
log = logging.getLogger(__name__)


class Telegram(Platform):
    sends_per_second = float(FloodLimit.MESSAGES_PER_SECOND)
    _bot: Bot

    def __init__(self, settings: Settings, *, poll_seconds: int = 25, timeout: float = 15) -> None:
        """Telegram holds an empty poll for `poll_seconds`; `timeout` later it counts as lost."""
        if settings.telegram_token is None:
            raise BackchatError("Set BACKCHAT_TELEGRAM_TOKEN to a token from @BotFather")
        self._token = settings.telegram_token.get_secret_value()
        self._api_url = settings.telegram_api_url
        self._poll_seconds, self._timeout = poll_seconds, timeout
        self._retry = Retry(self._token)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        async with open_bot(self._token, self._api_url, self._timeout) as self._bot:
            await self._retry.until_answered(self._bot.initialize)
            await self._register_menus()
            log.info("Connected to Telegram: %s", self._bot.link)
            yield f"telegram:{self._bot.id}"

    async def _register_menus(self) -> None:
        try:
            for language, code in _MENUS.items():
                menu = [(command.name, command.about(language)) for command in COMMANDS.values()]
                await self._bot.set_my_commands(menu, language_code=code)
        except TelegramError as error:
            why = reason(error, self._token)
            log.warning("Telegram's command menu was not updated (%s); commands still work", why)

    async def listen(self, receive: Receiver) -> None:
        # The library's own poller confirms updates before they are handled; a crash loses those.
        poll = partial(
            self._bot.get_updates, timeout=self._poll_seconds, allowed_updates=[Update.MESSAGE]
        )
        offset = None
        while True:
            updates = await self._retry.until_answered(partial(poll, offset))
            messages = (translate(u.message, self._bot.bot) for u in updates if u.message)
            if batch := [message for message in messages if message]:
                await receive(batch)
            # An offset is dropped once it has been used, since ids start anew after a quiet week.
            offset = updates[-1].update_id + 1 if updates else None

    async def send(self, reply: Reply, text: str, part: int) -> None:
        quote = None
        if reply.route and part == 0:
            quote = ReplyParameters(int(reply.route), allow_sending_without_reply=True)
        try:
            await self._bot.send_message(
                int(reply.chat.chat),
                text,
                message_thread_id=int(reply.chat.topic) if reply.chat.topic else None,
                reply_parameters=quote,
                link_preview_options=LinkPreviewOptions(is_disabled=True),
            )
        except (BadRequest, ChatMigrated, Forbidden) as error:
            raise Undeliverable(reason(error, self._token)) from None
        except TelegramError as error:
            # A revoked token too: polling reports that, and the reply waits for the new one.
            raise SendLater(reason(error, self._token), asked_wait(error)) from None

    def render(self, text: str) -> list[str]:
        return split(text, MessageLimit.MAX_TEXT_LENGTH, defuse)

    def gap(self, chat: ChatKey) -> float:
        if int(chat.chat) < 0:  # a group
            return 60 / FloodLimit.MESSAGES_PER_MINUTE_PER_GROUP
        return 1 / FloodLimit.MESSAGES_PER_SECOND_PER_CHAT
