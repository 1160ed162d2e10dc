"""Sets up python-telegram-bot, retries its calls, and puts its errors into safe words."""

import asyncio
import logging
import os
import time
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from http import HTTPStatus
from typing import Any, TypeVar, cast

import httpx
from telegram import Bot, Update
from telegram.error import Conflict, EndPointNotFound, InvalidToken, RetryAfter, TelegramError
from telegram.request import BaseRequest, HTTPXRequest
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from bots.clock import PlatformClock
from bots.platform import Health
from bots.telegram.plain import simplified
from bots.telegram.settings import TelegramSettings
from engine.errors import BackchatError
from engine.settings import reveal

_CONNECTIONS = 40  # delivery's 32 senders and the poll, with some to spare
WRONG_TOKEN = (
    "Telegram does not accept BACKCHAT_TELEGRAM_TOKEN; "
    "send /token to @BotFather and copy the whole token again"
)
INVALID_ANSWER = "Invalid server response"
_BACKOFF = wait_exponential(multiplier=0.1, max=15)
_CONFLICT_OVER_SECONDS = 600
T = TypeVar("T")
log = logging.getLogger(__name__)


class _Connections(BaseRequest):
    """A pool of clients with one connection each.

    One client's own pool looks at all of its connections for each waiting request, which with
    32 sends in flight costs more than the sends do.
    """

    def __init__(self, timeout: float, proxy: str | None, clock: PlatformClock) -> None:
        async def set_clock(response: httpx.Response) -> None:
            clock.set(response.headers.get("Date"))

        shared = {"verify": httpx.create_ssl_context(), "event_hooks": {"response": [set_clock]}}
        self._clients = [
            HTTPXRequest(1, timeout, timeout, timeout, timeout, proxy=proxy, httpx_kwargs=shared)
            for _ in range(_CONNECTIONS)
        ]
        self._idle, self._free = self._clients.copy(), asyncio.Semaphore(_CONNECTIONS)
        self._interrupted: set[HTTPXRequest] = set()

    @property
    def read_timeout(self) -> float | None:
        return self._clients[0].read_timeout

    async def initialize(self) -> None:
        """Each client connects when it is first used."""

    async def shutdown(self) -> None:
        for client in self._clients:
            await client.shutdown()

    async def do_request(self, *args: Any, **kwargs: Any) -> tuple[int, bytes]:
        async with self._free:
            client = self._idle.pop()  # the last one used, whose connection is still open
            try:
                if client in self._interrupted:
                    await client.shutdown()
                    await client.initialize()
                    self._interrupted.remove(client)
                status, payload = await client.do_request(*args, **kwargs)
            except asyncio.CancelledError:  # httpcore may then keep its connection taken for good
                self._interrupted.add(client)
                raise
            finally:
                self._idle.append(client)
        # The library goes by the status alone, and a relay may give 200 to every answer.
        if status < HTTPStatus.MULTIPLE_CHOICES:
            match self.parse_json_payload(payload):
                case {"ok": False, "error_code": int(code)} if code >= HTTPStatus.BAD_REQUEST:
                    status = code
                case {"ok": False}:
                    status = HTTPStatus.BAD_GATEWAY
        return status, payload

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        answer = BaseRequest.parse_json_payload(payload)
        match answer:
            case {"ok": True, "result": _} | {"ok": False}:
                return answer
        raise TelegramError(INVALID_ANSWER)


async def call_raw(bot: Bot, method: str, arguments: dict[str, Any], extra_seconds: int = 0) -> Any:
    """The answer as plain JSON, where the library's typed method would fail on an unknown part."""
    seconds = extra_seconds + (bot.request.read_timeout or 0)
    try:
        return await bot.do_api_request(method, arguments, read_timeout=seconds)
    except EndPointNotFound:  # what this call makes of InvalidToken
        raise InvalidToken from None


def read_update(data: dict[str, Any], bot: Bot) -> Update:
    """The update, or only its id if the library cannot read it, as when the API has moved on.

    Otherwise it would fail its whole batch at every poll, and hold up all chats for a day.
    """
    try:
        return Update.de_json(simplified(data), bot)
    except Exception as error:
        note_skipped(error)
        return Update(data["update_id"])


def note_skipped(error: Exception) -> None:
    log.warning(
        "Skipped a Telegram update that cannot be read (%s); a newer python-telegram-bot may help",
        type(error).__name__,
    )


@asynccontextmanager
async def open_bot(
    settings: TelegramSettings, timeout: float, clock: PlatformClock
) -> AsyncIterator[Bot]:
    """A client that has not logged in yet."""
    # These log addresses, which hold the token; the library logs whole messages even as errors.
    for name in ("telegram", "httpx", "httpcore"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    os.environ["PTB_TIMEDELTA"] = "1"  # without it, every 429 comes with a deprecation warning
    warnings.filterwarnings("ignore", "Please use 'Bot")  # in place of `call_raw`
    try:
        connections = _Connections(timeout, reveal(settings.telegram_proxy), clock)
    except (RuntimeError, ValueError):
        raise BackchatError(
            "Telegram cannot be reached through the proxy in ALL_PROXY or HTTPS_PROXY; "
            "unset the variable, or set BACKCHAT_TELEGRAM_PROXY"
        ) from None
    async with connections:
        token, url = reveal(settings.telegram_token) or "", f"{settings.telegram_api_url}/bot"
        yield Bot(token, url, request=connections, get_updates_request=connections)


def reason(error: TelegramError, token: str) -> str:
    # The library quotes a body that is not JSON, and a proxy's error page may repeat the request.
    return error.message.partition(". Parsing the server response")[0].replace(token, "***")


def asked_wait(error: BaseException | None) -> float | None:
    """The seconds that a 429 asks for."""
    if isinstance(error, RetryAfter):
        return cast(timedelta, error.retry_after).total_seconds()
    return None


def _pause(state: RetryCallState) -> float:
    return asked_wait(state.outcome.exception() if state.outcome else None) or _BACKOFF(state)


class Retry:
    """Repeats the calls that log in and receive, with one warning for each outage."""

    def __init__(self, token: str, health: Health) -> None:
        self._token, self._health = token, health
        self._last_conflict = float("-inf")

    async def until_answered(self, call: Callable[[], Awaitable[T]]) -> T:
        warned = False
        attempts = AsyncRetrying(retry=retry_if_exception_type(TelegramError), wait=_pause)
        async for attempt in attempts:
            with attempt:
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
                    raise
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
