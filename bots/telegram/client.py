"""Sets up python-telegram-bot, and puts its errors into words that are safe to log."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from typing import Any, cast

from telegram import Bot, Update
from telegram.error import RetryAfter, TelegramError
from telegram.request import HTTPXRequest

from engine.errors import BackchatError
from engine.settings import Settings, reveal

_CONNECTIONS = 40  # delivery's 32 senders and the poll, with some to spare
WRONG_TOKEN = (
    "Telegram does not accept BACKCHAT_TELEGRAM_TOKEN; "
    "send /token to @BotFather and copy the whole token again"
)
log = logging.getLogger(__name__)


class _Connections(HTTPXRequest):
    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        answer = HTTPXRequest.parse_json_payload(payload)
        match answer:
            case {"ok": True, "result": [{"update_id": _}, *_] as updates}:
                return {**answer, "result": [readable(update) for update in updates]}
            case {"ok": True, "result": {"message_id": _}}:
                # Nothing needs it, and if the library could not read it, it would be sent again.
                return {**answer, "result": True}
            case {"ok": _}:
                return answer
        raise TelegramError("Invalid server response")


def readable(update: dict[str, Any]) -> dict[str, Any]:
    """The update, or only its id if the library cannot read it, as when the API has moved on.

    Otherwise it would fail its whole batch at every poll, and hold up all chats for a day.
    """
    try:
        Update.de_json(update)
    except Exception as error:
        note_skipped(error)
        return {"update_id": update["update_id"]}
    return update


def note_skipped(error: Exception) -> None:
    log.warning(
        "Skipped a Telegram update that cannot be read (%s); a newer python-telegram-bot may help",
        type(error).__name__,
    )


@asynccontextmanager
async def open_bot(
    token: str, api_url: str, timeout: float, proxy: str | None = None
) -> AsyncIterator[Bot]:
    """A client that has not logged in yet."""
    # These log addresses, which hold the token; the library logs whole messages even as errors.
    for name in ("telegram", "httpx", "httpcore"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    os.environ["PTB_TIMEDELTA"] = "1"  # without it, every 429 comes with a deprecation warning
    try:
        connections = _Connections(_CONNECTIONS, timeout, timeout, timeout, timeout, proxy=proxy)
    except (RuntimeError, ValueError):
        raise BackchatError(
            "Telegram cannot be reached through the proxy in ALL_PROXY or HTTPS_PROXY; "
            "unset the variable, or set BACKCHAT_TELEGRAM_PROXY"
        ) from None
    async with connections:
        yield Bot(token, f"{api_url}/bot", request=connections, get_updates_request=connections)


def open_configured(settings: Settings, timeout: float) -> AbstractAsyncContextManager[Bot]:
    token, proxy = reveal(settings.telegram_token) or "", reveal(settings.telegram_proxy)
    return open_bot(token, settings.telegram_api_url, timeout, proxy)


def reason(error: TelegramError, token: str) -> str:
    # The library quotes a body that is not JSON, and a proxy's error page may repeat the request.
    return error.message.partition(". Parsing the server response")[0].replace(token, "***")


def asked_wait(error: TelegramError) -> float | None:
    """The seconds that a 429 asks for."""
    if isinstance(error, RetryAfter):
        return cast(timedelta, error.retry_after).total_seconds()
    return None
