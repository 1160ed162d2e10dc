"""Reaches Redis's master, directly or through Sentinel, and waits for its replicas."""

import logging
import math
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis, Sentinel, SentinelConnectionPool
from redis.asyncio.connection import parse_url
from redis.asyncio.sentinel import MasterNotFoundError
from redis.commands.core import AsyncScript

from engine.errors import BackchatError
from engine.settings import SENTINEL, hosts_of

SOCKET_SECONDS = 5.0
PATIENCE_SECONDS = 5.0
"""How long writes wait for a replica that has gone: it may be the new master, and every Sentinel
knows of a promotion within two seconds."""
_CONFIRM_MILLISECONDS = 500
_SENTINEL_SECONDS = 1.0
_SENTINEL_PORT = 26379
_REFUSED_FOR_NOW = re.compile(
    r"(^| -)(BUSY|LOADING|MASTERDOWN|MISCONF|NOREPLICAS|OOM|READONLY|UNBLOCKED) "
)
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "decode_responses": True,
    "encoding_errors": "surrogateescape",  # or one damaged record would fail its batch
    "socket_timeout": SOCKET_SECONDS,
}
log = logging.getLogger(__name__)


def is_outage(error: Exception) -> bool:
    transient = (
        exceptions.ConnectionError,
        exceptions.TimeoutError,
        exceptions.ReadOnlyError,
        exceptions.OutOfMemoryError,
        exceptions.MasterDownError,
    )
    # Before version 7, an error inside a script comes wrapped in a message of Lua's.
    return isinstance(error, transient) or bool(_REFUSED_FOR_NOW.search(str(error)))


class _Sentinel(Sentinel):
    async def discover_master(self, service_name: str) -> Any:
        """Its error is logged, so this leaves out the description of each Sentinel's client."""
        try:
            return await super().discover_master(service_name)
        except MasterNotFoundError as error:
            reason, *sentinels = str(error).split(" : <")
            causes = (text.rpartition("Error: ")[2] for text in sentinels)
            raise MasterNotFoundError(": ".join([reason, *causes])) from None

    def check_master_state(self, state: dict[str, Any], service_name: str) -> bool:
        """Until a failover ends, Sentinel names the old master, whose writes will be dropped."""
        ending = "failover_in_progress" in state["flags"]
        return not ending and super().check_master_state(state, service_name)


class _SentinelPool(SentinelConnectionPool):
    async def aclose(self) -> None:
        await self.sentinel_manager.aclose()
        await super().aclose()


class Client:
    """Opens no connection before its first command."""

    def __init__(self, address: str) -> None:
        url = urlsplit(address)
        try:
            if not url.scheme.endswith(SENTINEL):
                self._options = {**_OPTIONS, **parse_url(address)}
                self.master = Redis.from_pool(BlockingConnectionPool(**self._options))
                return
            name, _, db = url.path.strip("/").partition("/")
            login = "".join(url.netloc.rpartition("@")[:2])
            plain = f"{url.scheme.removesuffix(SENTINEL)}://{login}/{db}?{url.query}"
            self._options = {**_OPTIONS, **parse_url(plain)}
        except ValueError:
            raise BackchatError("Correct the options after the ? in BACKCHAT_REDIS_URL") from None
        own = {
            "username": self._options.pop("sentinel_username", None),
            "password": self._options.pop("sentinel_password", None),
        }
        options = dict(self._options)
        options["ssl"] = bool(options.pop("connection_class", None))
        own |= {key: value for key, value in options.items() if key.startswith("ssl")}
        sentinel = _Sentinel(
            [(host.hostname or "", host.port or _SENTINEL_PORT) for host in hosts_of(url)],
            sentinel_kwargs={**own, "protocol": 2, "socket_timeout": _SENTINEL_SECONDS},
        )
        self.master = sentinel.master_for(unquote(name), Redis, _SentinelPool, **options)

    def server(self, host: str, port: int) -> Redis:
        """A replica, with the master's login."""
        address = {"host": host, "port": port}
        return Redis.from_pool(BlockingConnectionPool(**{**self._options, **address}))

    async def reconnecting(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """After an outage the master may be another, which only a new connection would find."""
        try:
            return await call()
        except exceptions.RedisError as error:
            if is_outage(error):
                await self.master.connection_pool.disconnect(inuse_connections=False)
            raise


def replicas_in(info: dict[str, Any]) -> list[dict[str, Any]]:
    return [value for key, value in info.items() if re.fullmatch(r"slave\d+", key)]


class Replication:
    """Runs a script so that a failover cannot undo what it has returned."""

    def __init__(self, redis: Redis, script: AsyncScript) -> None:
        self._redis, self._script = redis, script
        self._stream, self._expected, self._can_wait = "", 0, True
        self._counted_at, self._short_since = -math.inf, math.inf

    def _count_replicas(self, info: dict[str, Any]) -> None:
        live = sum(r["state"] == "online" and r.get("lag", 0) <= 2 for r in replicas_in(info))
        self._counted_at = now = time.monotonic()
        if live < self._expected and info.get("master_replid") == self._stream:
            self._short_since = min(self._short_since, now)
            if now - self._short_since < PATIENCE_SECONDS:
                return
            log.warning("Redis has lost a replica; going on with %d", live)
        self._stream, self._expected, self._short_since = (
            info.get("master_replid", ""),
            live,
            math.inf,
        )

    async def _run_and_wait(self, arguments: Sequence[str]) -> tuple[Any, bool]:
        """The result, and whether every replica has it. WAIT must share the script's connection."""
        expected = self._expected
        async with self._redis.pipeline(transaction=False) as pipe:
            pipe.info("replication")
            await self._script(args=[*arguments, "replicated"], client=pipe)
            pipe.wait(expected, _CONFIRM_MILLISECONDS)
            # The library's own error would quote the arguments, and so the users' text.
            info, result, confirmed = await pipe.execute(raise_on_error=False)
        for error in (info, result, confirmed):
            if isinstance(error, Exception) and (error is not confirmed or is_outage(error)):
                raise error
        if isinstance(confirmed, Exception):
            log.warning("Redis refuses WAIT, so a failover may lose the latest messages")
            self._can_wait = False
        self._count_replicas(info)
        return result, not self._can_wait or confirmed >= max(expected, self._expected)

    def attempts(self, operation: str, *arguments: str) -> Callable[[], Awaitable[Any]]:
        """A call to repeat until it returns. The operation is repeated only on another master."""
        done: dict[str, Any] = {}

        async def attempt() -> Any:
            if time.monotonic() - self._counted_at > 1:
                self._count_replicas(await self._redis.info("replication"))
            if not (done or (self._expected and self._can_wait)):
                return await self._script(args=[operation, *arguments])
            if done:
                _, confirmed = await self._run_and_wait(["nothing", *arguments])
            if not done or self._stream not in done:
                done.clear()
                result, confirmed = await self._run_and_wait([operation, *arguments])
                done[self._stream] = result
            if not confirmed:
                raise exceptions.ConnectionError("A replica has not confirmed a write")
            return done[self._stream]

        return attempt
