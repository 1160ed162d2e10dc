"""Telegram as a `Platform`: polling or a webhook in, plain text out."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from itertools import dropwhile
from typing import TypeVar

from telegram import (
    Bot,
    ChatMember,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    ReplyParameters,
    Update,
)
from telegram.constants import ChatAction, FloodLimit, MessageLimit
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, TelegramError

from bots.clock import PlatformClock
from bots.commands.table import COMMANDS
from bots.locales import say
from bots.platform import (
    CHECK_SECONDS,
    Diagnosis,
    Event,
    Incoming,
    Platform,
    Receiver,
    SendElsewhere,
    SendLater,
    Suggester,
    Undeliverable,
    split,
)
from bots.telegram.client import WRONG_TOKEN, Retry, asked_wait, call_raw, open_bot, reason
from bots.telegram.receipts import Receipts
from bots.telegram.receiving import LONGEST_POLL, Poller, Webhook
from bots.telegram.settings import TelegramSettings
from bots.telegram.updates import CORRESPONDENT, room, translate
from engine.errors import BackchatError
from engine.queue.messages import ChatKey, Reply
from engine.text.language import Language

_WORD_JOINER = "\u2060"  # invisible, and no place to break a line
# After a letter or digit these signs are part of an address or a fraction, and already harmless.
_MENTION = r"(?<![A-Za-z0-9])@(?=\w)"
_FOREIGN_COMMAND = rf"(?<![A-Za-z0-9/])/(?=\w)(?!(?:{'|'.join(COMMANDS)})(?![\w@]))"
_CLICKABLE = re.compile(f"{_MENTION}|{_FOREIGN_COMMAND}", re.ASCII)
_BROADCAST = re.compile(r"@(?=(?:everyone|here|all)\b)", re.ASCII | re.IGNORECASE)
_MOST_BUTTONS, _BUTTONS_IN_A_ROW = 100, 2
_MENUS: dict[Language, str | None] = {"en": None, "zh": "zh"}
"""Telegram's code for each menu. The one without a code serves all other languages."""
_BRIEF_SECONDS = 5.0
T = TypeVar("T")
log = logging.getLogger(__name__)


def escape(text: str) -> str:
    """Break every @username, and every /command but the bot's own.

    Those stay tappable for the help text's sake. They do nothing until a person taps them, and
    with no @name after them they are addressed to no other bot.
    """
    return _CLICKABLE.sub(rf"\g<0>{_WORD_JOINER}", text)


def _escape_broadcasts(text: str) -> str:
    """They mean nothing to Telegram, but some groups have a bot that pings everyone for them."""
    return _BROADCAST.sub(f"@{_WORD_JOINER}", text)


def quote(reply: Reply) -> ReplyParameters | None:
    """None once the group has moved, where the same id would mean another message."""
    chat, _, message = reply.route.partition("/")
    if chat != reply.chat.chat:
        return None
    return ReplyParameters(int(message), allow_sending_without_reply=True)


def keyboard(reply: Reply) -> InlineKeyboardMarkup | None:
    buttons = [
        InlineKeyboardButton(label, callback_data=command)
        for label, command in list(reply.buttons.items())[:_MOST_BUTTONS]
    ]
    rows = [buttons[i : i + _BUTTONS_IN_A_ROW] for i in range(0, len(buttons), _BUTTONS_IN_A_ROW)]
    return InlineKeyboardMarkup(rows) if rows else None


def _topic(chat: ChatKey) -> int | None:
    return int(chat.topic) if chat.topic.isdecimal() else None


def _correspondent(chat: ChatKey) -> int | None:
    return int(chat.topic[1:]) if chat.topic.startswith(CORRESPONDENT) else None


class Telegram(Platform):
    sends_per_second = FloodLimit.MESSAGES_PER_SECOND - 2  # the network can bunch sends up
    _bot: Bot

    def __init__(
        self, settings: TelegramSettings, *, poll_seconds: int = 25, timeout: float = 15
    ) -> None:
        """Telegram holds an empty poll for `poll_seconds`; `timeout` later it counts as lost."""
        super().__init__()
        if settings.telegram_token is None:
            raise BackchatError("Set BACKCHAT_TELEGRAM_TOKEN to a token from @BotFather")
        self._settings, self._token = settings, settings.telegram_token.get_secret_value()
        self._poll_seconds, self._timeout = poll_seconds, timeout
        self._retry, self.clock = Retry(self._token, self.health), PlatformClock()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        async with open_bot(self._settings, self._timeout, self.clock) as self._bot:
            self._poller = Poller(self._bot, self._retry, self._poll_seconds)
            self._receipts = Receipts(self._bot)
            await self._retry.until_answered(self._bot.initialize)
            await self._register_menus()
            link = self._bot.link
            log.info("Connected to Telegram: %s; add it to a group with %s?startgroup", link, link)
            if not self._bot.can_read_all_group_messages:
                self.missing_permission_notice = "privacy_mode"
                log.info("Privacy mode is on, so in groups use /chat or a reply, not a mention")
            yield f"telegram:{self._bot.id}"

    async def check(self) -> Diagnosis:
        settings = self._settings
        async with open_bot(settings, CHECK_SECONDS, self.clock) as bot:
            try:
                me = await bot.get_me()
                webhook = await bot.get_webhook_info() if settings.telegram_webhook_url else None
            except InvalidToken:
                raise BackchatError(WRONG_TOKEN) from None
            except TelegramError as error:
                raise BackchatError(
                    f"Cannot reach Telegram ({reason(error, bot.token)}); check the network, "
                    "BACKCHAT_TELEGRAM_PROXY and BACKCHAT_TELEGRAM_API_URL"
                ) from None
        ours = webhook and webhook.url == settings.telegram_webhook_url
        if webhook and ours and webhook.pending_update_count and webhook.last_error_message:
            return Diagnosis(
                "warn",
                f"Telegram cannot reach the webhook ({webhook.last_error_message}); "
                "start the bot, and forward BACKCHAT_TELEGRAM_WEBHOOK_URL to its port",
            )
        if settings.trigger != "mention" and not me.can_read_all_group_messages:
            return Diagnosis("warn", say("en", "privacy_mode"))
        return Diagnosis("ok", f"The token is that of {me.link}")

    async def _register_menus(self) -> None:
        try:
            for language, code in _MENUS.items():
                menu = [(command.name, command.about(language)) for command in COMMANDS.values()]
                await self._bot.set_my_commands(menu, language_code=code)
        except TelegramError as error:
            why = reason(error, self._token)
            log.warning("Telegram's command menu was not updated (%s); commands still work", why)

    def _events(self, updates: Sequence[Update]) -> list[Event]:
        return [event for u in updates if (event := translate(u, self._bot.bot, self.clock))]

    async def listen(self, receive: Receiver, suggest: Suggester) -> None:
        async def take(updates: Sequence[Update]) -> None:
            for update in updates:
                if (message := update.message) and message.chat and message.date:
                    written_at = self.clock.to_local(message.date.timestamp())
                    self._receipts.note(message.chat.id, message.id, written_at)
            if events := self._events(updates):
                await receive(events)
            # A button spins until its press is acknowledged.
            presses = [update.callback_query for update in updates if update.callback_query]
            await asyncio.gather(*(self._attempt(press.answer()) for press in presses))

        if self._settings.telegram_webhook_url:
            await Webhook(self._bot, self._retry, self.health, self._settings).run(take)
        else:
            await self._poller.run(take)

    async def can_hold(self, incoming: Incoming) -> bool:
        """Updates are confirmed in their order, so that needs a look at all the later ones."""
        if self._settings.telegram_webhook_url:
            return False
        updates = await self._poller.unconfirmed()

        def is_earlier(event: Event) -> bool:
            found = (event.chat, event.id) if isinstance(event, Incoming) else None
            return found != (incoming.chat, incoming.id)

        return len(updates) < LONGEST_POLL and all(
            isinstance(e, Incoming) and e.chat == incoming.chat and e.command in (None, "chat")
            for e in dropwhile(is_earlier, self._events(updates))
        )

    async def _attempt(self, call: Awaitable[T]) -> T | None:
        """For a call that is not worth repeating, or holding others up for."""
        try:
            return await asyncio.wait_for(call, _BRIEF_SECONDS)
        except (TelegramError, TimeoutError) as error:
            log.debug("A call to Telegram failed (%s)", type(error).__name__)
            return None

    async def manages(self, incoming: Incoming) -> bool:
        user = int(incoming.author.partition(":")[2])
        if user < 0:  # anonymous, or writing as a channel
            return False
        # Not `get_chat_member`, which fails on a server that lacks the newest of an admin's rights.
        who = {"chat_id": int(incoming.chat.chat), "user_id": user}
        match await self._attempt(call_raw(self._bot, "getChatMember", who)):
            case {"status": ChatMember.OWNER | ChatMember.ADMINISTRATOR}:
                return True
        return False

    async def show_typing(self, chat: ChatKey) -> None:
        if _correspondent(chat):  # where Telegram has no such sign
            return
        await self._attempt(
            self._bot.send_chat_action(int(chat.chat), ChatAction.TYPING, _topic(chat))
        )

    @contextmanager
    def _sending(self) -> Iterator[None]:
        try:
            yield
        except ChatMigrated as error:
            raise SendElsewhere(room(self._bot.id, error.new_chat_id)) from None
        except (BadRequest, Forbidden) as error:
            raise Undeliverable(reason(error, self._token)) from None
        except TelegramError as error:
            # A revoked token too: receiving reports that, and the reply waits for the new one.
            raise SendLater(reason(error, self._token), asked_wait(error)) from None

    async def send(self, reply: Reply, text: str, part: int) -> None:
        message = {
            "chat_id": (chat := int(reply.chat.chat)),
            "text": text,
            "message_thread_id": _topic(reply.chat),
            "direct_messages_topic_id": _correspondent(reply.chat),
            "reply_parameters": None if part else quote(reply),
            "reply_markup": None if part else keyboard(reply),
            "link_preview_options": {"is_disabled": True},
        }
        with self._sending():
            # Not `send_message`: if the library could not read the answer, it would be sent again.
            match await call_raw(self._bot, "sendMessage", message):
                case {"message_id": int(number)}:
                    self._receipts.note(chat, number)

    def take_over(self) -> None:
        self._receipts.start_anew()

    def mark(self, chat: ChatKey) -> int | None:
        return self._receipts.latest(int(chat.chat))

    async def has_arrived(self, reply: Reply, part: int, mark: int) -> bool:
        buttons = None if part else keyboard(reply)
        with self._sending():
            return await self._receipts.has_own_message(int(reply.chat.chat), mark, buttons)

    def render(self, text: str) -> list[str]:
        return split(text, MessageLimit.MAX_TEXT_LENGTH, escape)

    def render_as_written(self, text: str) -> list[str]:
        return split(text, MessageLimit.MAX_TEXT_LENGTH, _escape_broadcasts)

    def limit_key(self, chat: ChatKey) -> str:
        return chat.room

    def sends_per_minute(self, chat: ChatKey) -> float:
        return 60 / self.gap(chat)

    def gap(self, chat: ChatKey) -> float:
        if int(chat.chat) < 0:  # a group
            return 60 / FloodLimit.MESSAGES_PER_MINUTE_PER_GROUP
        return 1 / FloodLimit.MESSAGES_PER_SECOND_PER_CHAT
