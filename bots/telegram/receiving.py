"""Receives updates, by long polling or by webhook.

The library's own poller and server confirm an update before it is handled, so a crash loses it.
"""

import asyncio
import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from aiohttp import web
from telegram import Bot, Update
from telegram.error import BadRequest, TelegramError

from bots.platform import Health
from bots.telegram.client import INVALID_ANSWER, Retry, call_raw, read_update
from bots.telegram.settings import TelegramSettings
from bots.telegram.updates import WANTED
from engine.errors import BackchatError
from engine.lifecycle import race

OFFSET_SECONDS = 86_400
"""How long the offset is kept while no update comes. After a week, Telegram restarts its ids."""
LONGEST_POLL = 100
"""The most updates that Telegram shows at once."""
_SHORTEST_EMPTY_POLL = 0.1  # against a server that holds no poll
WEBHOOK_CHECK_SECONDS = 60.0
_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"
log = logging.getLogger(__name__)


async def _fetch(bot: Bot, offset: int | None, seconds: int) -> list[Update]:
    """Not `get_updates`, where one update that cannot be read fails them all."""
    call = {"offset": offset, "timeout": seconds, "allowed_updates": WANTED}
    answer = await call_raw(bot, "getUpdates", call, extra_seconds=seconds)
    if not isinstance(answer, list) or not all(
        isinstance(update, dict) and isinstance(update.get("update_id"), int) for update in answer
    ):
        raise TelegramError(INVALID_ANSWER)
    return [read_update(update, bot) for update in answer]


class Poller:
    def __init__(self, bot: Bot, retry: Retry, seconds: int) -> None:
        self._bot, self._retry, self._seconds = bot, retry, seconds
        self._offset: int | None = None

    async def unconfirmed(self, seconds: int = 0) -> list[Update]:
        """The first LONGEST_POLL of them, from those that are being taken."""
        return await self._retry.until_answered(partial(_fetch, self._bot, self._offset, seconds))

    async def run(self, take: Callable[[Sequence[Update]], Awaitable[None]]) -> None:
        await self._retry.until_answered(self._bot.delete_webhook)  # or every poll would fail
        self._offset, last_heard = None, 0.0
        while True:
            started = time.monotonic()
            await take(updates := await self.unconfirmed(self._seconds))
            if updates:
                self._offset, last_heard = updates[-1].update_id + 1, time.time()
            else:
                if time.time() - last_heard >= OFFSET_SECONDS:
                    self._offset = None
                await asyncio.sleep(started + _SHORTEST_EMPTY_POLL - time.monotonic())


class Webhook:
    def __init__(self, bot: Bot, retry: Retry, health: Health, settings: TelegramSettings) -> None:
        assert settings.telegram_webhook_url
        assert settings.telegram_webhook_secret
        self._bot, self._retry, self._health = bot, retry, health
        self._url = settings.telegram_webhook_url
        self._secret = settings.telegram_webhook_secret.get_secret_value()
        self._host, self._port = settings.telegram_webhook_host, settings.telegram_webhook_port
        self._arrived: asyncio.Queue[tuple[Update, asyncio.Event]] = asyncio.Queue()
        self._closing = asyncio.Event()

    async def run(self, take: Callable[[Sequence[Update]], Awaitable[None]]) -> None:
        """The webhook stays set afterwards, so Telegram keeps what it cannot deliver."""
        app = web.Application()
        app.router.add_post("/{path:.*}", self._handle)  # a proxy in front may rewrite the path
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await self._bind(runner)
            await race(self._pass_on(take), self._keep_registered())
        finally:
            self._closing.set()
            await runner.cleanup()

    async def _bind(self, runner: web.AppRunner) -> None:
        try:
            await web.TCPSite(runner, self._host, self._port).start()
        except OSError as error:
            raise BackchatError(
                f"Cannot listen on {self._host}:{self._port} ({error.strerror}); "
                "change BACKCHAT_TELEGRAM_WEBHOOK_HOST or BACKCHAT_TELEGRAM_WEBHOOK_PORT"
            ) from None

    async def _handle(self, request: web.Request) -> web.Response:
        given = request.headers.get(_SECRET_HEADER, "")
        if not (given.isascii() and hmac.compare_digest(given, self._secret)):
            raise web.HTTPForbidden
        try:
            update = read_update(await request.json(), self._bot)
        except (ValueError, KeyError, TypeError):
            raise web.HTTPBadRequest from None
        stored = asyncio.Event()
        self._arrived.put_nowait((update, stored))
        await race(stored.wait(), self._closing.wait())
        return web.Response(status=200 if stored.is_set() else 503)

    async def _pass_on(self, take: Callable[[Sequence[Update]], Awaitable[None]]) -> None:
        while True:
            update, stored = await self._arrived.get()
            await take([update])
            stored.set()
            self._health.up("webhook")

    async def _register(self) -> None:
        # One connection, because Telegram's parallel ones would reorder a chat's messages.
        register = partial(self._bot.set_webhook, max_connections=1, allowed_updates=WANTED)
        try:
            await register(self._url, secret_token=self._secret)
        except BadRequest as error:
            raise BackchatError(
                f"Telegram refused BACKCHAT_TELEGRAM_WEBHOOK_URL ({error.message}); "
                "use a public https:// address on port 443, 80, 88 or 8443"
            ) from None

    async def _keep_registered(self) -> None:
        """Only Telegram can tell a quiet day from a webhook that it cannot reach, or has lost."""
        await self._retry.until_answered(self._register)
        while True:
            await asyncio.sleep(WEBHOOK_CHECK_SECONDS)
            info = await self._retry.until_answered(self._bot.get_webhook_info)
            if info.url != self._url:
                log.warning("Another program has changed this bot's webhook; setting it again")
                await self._retry.until_answered(self._register)
            elif info.pending_update_count and info.last_error_message:
                if "webhook" not in self._health.problems:
                    log.warning("Telegram cannot reach the webhook: %s", info.last_error_message)
                self._health.down("webhook", info.last_error_message)
            else:
                self._health.up("webhook")
