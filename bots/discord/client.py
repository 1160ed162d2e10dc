"""The library's client: logging in, REST calls, and what their failures mean.

tests/bots/discord/test_library_limits.py shows why each override of the library is needed.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, TypeVar

import aiohttp
import discord
from discord.http import HTTPClient, Ratelimit, Route
from discord.state import AutoShardedConnectionState, ConnectionState
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from bots.clock import PlatformClock
from bots.discord.settings import DiscordSettings
from engine.errors import BackchatError
from engine.settings import reveal

IDLE_SECONDS = 2.0
FAULTS = (OSError, aiohttp.ClientError, discord.HTTPException, discord.RateLimited)
"""How a call can fail. A time-out is an OSError."""
WRONG_TOKEN = (
    "Discord refused BACKCHAT_DISCORD_TOKEN; press Reset Token on the Bot page "
    "of the Developer Portal, and set it to the new one"
)
NO_INTENT = (
    "Discord refused the bot's intents; turn on Message Content Intent under Privileged "
    "Gateway Intents, on the Bot page of the Developer Portal"
)
_CHECK_URL = "check that BACKCHAT_DISCORD_API_URL is an origin such as https://discord.com"
CALL_SECONDS = 40.0
LONGEST_PAUSE = 30.0
_PERMISSIONS = discord.Permissions(
    view_channel=True, send_messages=True, send_messages_in_threads=True, read_message_history=True
)
T = TypeVar("T")
log = logging.getLogger(__name__)


def _is_expired(bucket: Ratelimit) -> bool:
    idle = bucket._loop.time() - bucket._last_request >= IDLE_SECONDS
    in_use = bucket.outgoing or bucket._pending_requests
    return idle and not in_use and (bucket.expires is None or bucket.is_expired())


def _drop_expired_buckets(http: HTTPClient) -> None:
    """Makes the library forget a channel's rate limit once that has run out.

    It keeps each for five minutes, and scans them all for every new one, so a bot that writes to
    many channels would grow and slow down.
    """
    last_scan = 0.0

    def scan() -> None:
        nonlocal last_scan
        if time.monotonic() - last_scan >= IDLE_SECONDS:
            last_scan = time.monotonic()
            for key in [key for key, bucket in http._buckets.items() if _is_expired(bucket)]:
                del http._buckets[key]

    http._try_clear_expired_ratelimits = scan  # type: ignore[method-assign]


def _reopen_abandoned_buckets(http: HTTPClient) -> None:
    """A cancelled call can leave its route with no calls remaining, and no time when that ends.

    The library looks again after 30 seconds, which a call with a shorter time-out never reaches.
    """
    find = http.get_ratelimit

    def find_open(key: str) -> Ratelimit:
        bucket = find(key)
        is_abandoned = not (bucket.outgoing or bucket.expires or bucket._sleeping.locked())
        if is_abandoned and bucket.remaining <= 0:
            bucket.reset()  # type: ignore[no-untyped-call]
        return bucket

    http.get_ratelimit = find_open  # type: ignore[method-assign]


class Client(discord.Client):
    def __init__(self, settings: DiscordSettings) -> None:
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        # The library's debug lines hold whole messages, and its HTTP warnings hold addresses,
        # of which an interaction's token is a part.
        logging.getLogger("discord").setLevel(logging.WARNING)
        logging.getLogger("discord.http").setLevel(logging.ERROR)
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
        intents.message_content = settings.discord_needs_content
        self.clock, trace = PlatformClock(), aiohttp.TraceConfig()
        trace.on_request_end.append(self._set_clock)
        self._made: dict[str, Any] = {}
        super().__init__(
            http_trace=trace,
            intents=intents,
            proxy=reveal(settings.discord_proxy),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,  # a cache would keep text that /forget has erased
            max_ratelimit_timeout=30,  # the least it takes; longer waits are left to the caller
            guild_ready_timeout=0,
        )
        _drop_expired_buckets(self.http)
        _reopen_abandoned_buckets(self.http)

    def _get_state(self, **options: Any) -> ConnectionState[Any]:
        # The plain state forgets every server whenever any shard starts a session.
        return AutoShardedConnectionState(
            dispatch=self.dispatch,
            handlers=self._handlers,
            hooks=self._hooks,
            http=self.http,
            **options,
        )

    async def _set_clock(self, _: Any, __: Any, end: aiohttp.TraceRequestEndParams) -> None:
        self.clock.set(end.response.headers.get("Date"))

    def use_shards(self, count: int) -> None:
        self._connection.shard_count = count

    @property
    def invite(self) -> str:
        return discord.utils.oauth_url(str(self.application_id), permissions=_PERMISSIONS)

    @property
    def bot_id(self) -> int:
        assert self.user is not None
        return self.user.id

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        """In place of the library's handlers, which are tasks and so have no order."""
        if event in ("message", "interaction"):
            self._made[event] = args[0]

    def parse(self, name: str, data: Any) -> Any:
        """Updates the library's cache with an event, and gives its message or interaction."""
        if parser := self._connection.parsers.get(name):
            parser(data)
        return self._made.popitem()[1] if self._made else None

    async def request(self, route: Route, **options: Any) -> Any:
        """For an endpoint that has no suitable method in the library."""
        return await self.call(self.http.request(route, **options))

    async def call(self, call: Awaitable[T], seconds: float = CALL_SECONDS) -> T:
        async with asyncio.timeout(seconds):
            try:
                return await call
            except asyncio.CancelledError:
                # Cancelled while it waits out a global limit, the library would block for ever.
                self.http._global_over.set()
                raise


def is_refusal(error: BaseException) -> bool:
    """Whether Discord has understood the call, and would turn it down again."""
    return isinstance(error, discord.HTTPException) and error.status < 500 and error.status != 429


def describe(error: Exception) -> str:
    """Not the error's own text, which may quote a message or an address with a token in it."""
    if isinstance(error, discord.HTTPException):
        return f"HTTP {error.status}, Discord error {error.code}"
    return type(error).__name__


def retrying(
    on_failure: Callable[[Any], None], errors: tuple[type[Exception], ...] = FAULTS
) -> AsyncRetrying:
    """Retries without end. `on_failure` gets each error, and may raise to stop that."""
    return AsyncRetrying(
        retry=retry_if_exception_type(errors),
        wait=wait_exponential(multiplier=0.1, max=LONGEST_PAUSE),
        before_sleep=lambda state: on_failure(state.outcome and state.outcome.exception()),
    )


async def log_in(settings: DiscordSettings) -> Client:
    """A client that has logged in over REST, however long the network takes to allow it."""
    try:
        return await try_to_log_in(settings)
    except FAULTS as error:
        log.warning("Cannot reach Discord (%s); trying until it answers", describe(error))
    return await retrying(lambda _: None)(try_to_log_in, settings)


async def try_to_log_in(settings: DiscordSettings, seconds: float = CALL_SECONDS) -> Client:
    """Raises one of FAULTS if another try may work, and otherwise BackchatError."""
    Route.BASE = f"{settings.discord_api_url}/api/v10"
    # A new client each time, because a second login would leak the first one's HTTP session.
    async with AsyncExitStack() as on_failure:
        client = await on_failure.enter_async_context(Client(settings))
        try:
            async with asyncio.timeout(seconds):
                await client.login(reveal(settings.discord_token) or "")
        except discord.LoginFailure:
            raise BackchatError(WRONG_TOKEN) from None
        except TypeError:  # how the library fails on an answer that is not JSON
            raise BackchatError(f"A web page answered in place of Discord; {_CHECK_URL}") from None
        except discord.HTTPException as error:
            if not is_refusal(error):
                raise
            refused = f"The Discord login was refused ({describe(error)})"
            raise BackchatError(f"{refused}; {_CHECK_URL}") from None
        on_failure.pop_all()
    return client
