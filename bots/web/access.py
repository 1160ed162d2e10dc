"""Who may ask, how much and how often."""

import asyncio
import hmac
import time

from aiohttp import hdrs, web

from bots.inbound.limits import CRIES_FOR_HELP, Rate, RateLimiter
from bots.web.errors import ApiError
from bots.web.settings import WebSettings, host_in, is_loopback
from engine.replies.self_harm import speaks_of_self_harm
from engine.settings import reveal

MOST_BYTES = 2**20
BODY_SECONDS = 30.0


def check_site(request: web.Request, settings: WebSettings) -> None:
    """Any page in a browser can send to loopback, or point a name of its own at it."""
    host, origin = request.headers.get(hdrs.HOST, ""), request.headers.get(hdrs.ORIGIN)
    reached = (request.get_extra_info("sockname") or [None])[0]
    name = "" if "@" in host or "/" in host else host_in(host)
    if not (is_loopback(name) or name in (reached, settings.http_host, *settings.http_names)):
        raise ApiError(
            403,
            "This server does not go by that Host; its operator can add it to BACKCHAT_HTTP_NAMES",
            "foreign_host",
        )
    if origin is not None and origin.lower().partition("://")[2] != host.lower():
        raise ApiError(403, "Pages of another Origin may not use this server", "foreign_origin")


def check_token(request: web.Request, settings: WebSettings) -> None:
    if token := reveal(settings.http_token):
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
        if scheme.lower() != "bearer" or not matches:
            raise ApiError(
                401,
                "Give this server's BACKCHAT_HTTP_TOKEN as the API key (Authorization: Bearer ...)",
                "invalid_api_key",
            )


async def read_body(request: web.Request) -> bytes:
    """Not by `request.read`, which would keep it for as long as the reply takes."""
    if request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower() != "identity":
        raise ApiError(415, "Send the body without a Content-Encoding", "unsupported_encoding")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while max(request.content_length or 0, len(body)) <= MOST_BYTES:
                if not (piece := await request.content.readany()):
                    return bytes(body)
                body += piece
    except TimeoutError:
        raise ApiError(408, f"The body did not arrive within {BODY_SECONDS:.0f} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise ApiError(400, "The body broke off, or its chunks are malformed") from None
    raise ApiError(
        413, f"The body is over {MOST_BYTES:,} bytes; send fewer messages", "request_too_large"
    )


class Rates:
    def __init__(self, settings: WebSettings) -> None:
        self._settings, self._limiter = settings, RateLimiter()

    def check(self, user: str | None, address: str | None, message: str) -> None:
        """One address may be a program that speaks for many, so by default it has no limit."""
        settings, now = self._settings, time.monotonic()
        person = f"{address} {user or ''}"
        rates = {"server": Rate(settings.chat_rate or 0, settings.chat_rate or 0)}
        if user or "user_rate" in settings.model_fields_set:
            rates[person] = Rate(settings.user_rate, settings.user_rate)
        if self._limiter.admit(rates, now):
            return
        cries = {f"cries {person}": CRIES_FOR_HELP}
        if not (speaks_of_self_harm(message) and self._limiter.admit(cries, now)):
            raise ApiError(429, "Too many messages in a minute; slow down", "rate_limit_exceeded")
