"""A Redis store's connection: opening it, running the script, and upkeep in the background."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions

from engine.errors import BackchatError
from engine.lifecycle import end_tasks
from engine.queue.messages import Record, digest
from engine.queue.store.base import FORMAT, LASTING, Limits, Store, check_format
from engine.queue.store.outage import OutageRetry
from engine.queue.store.redis_client import SOCKET_SECONDS, Client, Replication, is_outage
from engine.queue.store.redis_copy import LastingCopy, Table, save_privately
from engine.queue.store.redis_files import may_rewrite, rewrite_files
from engine.queue.store.redis_keys import Keys

_SCRIPTS = ("redis.lua", "redis_tables.lua", "redis_queue.lua", "redis_upkeep.lua")
_DISPATCH = b"return dispatch()"
_READS = ("changed", "counts", "depth", "erased", "missed", "oldest_waiting", "read", "rooms")
"""These need not wait for a replica."""
_UPKEEP_SECONDS = 1.0
_REWRITTEN_WITHIN = 300.0
"""What users are told. A rewrite starts at once, unless another has just been made."""
_SHORTEST_REST, _LONGEST_REST = 5.0, 120.0
_SEALED = " sealed"
log = logging.getLogger(__name__)


class RedisConnection(Store):
    def __init__(self, address: str, home: Path, limits: Limits) -> None:
        super().__init__(limits, OutageRetry(is_outage))
        self._client = Client(address)
        self._redis = self._client.master
        parts = (Path(__file__).with_name(name).read_bytes() for name in _SCRIPTS)
        self._script = self._redis.register_script(b"\n".join([*parts, _DISPATCH]))
        self._replication = Replication(self._redis, self._script)
        url = urlsplit(address)
        self._folder = home / f"redis-{digest(url.netloc.rpartition('@')[2] + url.path)[:12]}"
        """What this host keeps about this one Redis."""
        self._copy, self._copying = LastingCopy(tables={}), asyncio.Lock()
        self._generation = ""
        """Names Redis's data. Every operation fails once that is another, until `_join`."""
        self._keys = Keys(self._redis, self._folder / "key.json", limits.queue_seconds)
        self._may_rewrite, self._has_erased = True, False
        self._upkeep: list[asyncio.Task[object]] = []

    async def _check_server(self) -> None:
        await self._redis.set("backchat:format", FORMAT, nx=True)
        check_format(int(await self._redis.get("backchat:format") or FORMAT), "Redis")
        version = (await self._redis.info("server"))["redis_version"]
        if tuple(map(int, str(version).split(".")[:2])) < (6, 2):
            raise BackchatError(f"Redis {version} is too old; upgrade it to 6.2 or later")
        self._may_rewrite = await may_rewrite(self._redis)

    async def open(self) -> None:
        self._copy = LastingCopy.load(self._folder / "choices.json")
        try:
            await self._check_server()
            await self._join()
            await self._refresh_copy()
        except exceptions.AuthenticationError:
            raise BackchatError(
                "Redis refused the password; correct it in BACKCHAT_REDIS_URL"
            ) from None
        except (exceptions.RedisError, TypeError) as error:
            raise BackchatError(
                f"Cannot use Redis ({str(error).rstrip('.')}); start it, correct "
                "BACKCHAT_REDIS_URL, or unset that to use SQLite"
            ) from None
        steps = (self._refresh_copy, self._sync_keys, self._rewrite_if_due)
        self._upkeep = [asyncio.create_task(_regularly(step)) for step in steps]

    async def aclose(self) -> None:
        await end_tasks(self._upkeep)
        if self._has_erased:  # no process may be left to do it
            with suppress(TimeoutError):
                async with asyncio.timeout(3):
                    await self._rewrite_if_due(at_once=True)
        await self._redis.aclose()

    async def risks(self) -> list[str]:
        info = await self._patiently(self._redis.info)
        found = []
        if not info.get("aof_enabled"):
            found.append('A crash of Redis would lose messages; set "appendonly yes" in redis.conf')
        if info.get("maxmemory_policy", "noeviction") != "noeviction":
            found.append(
                'Redis may evict messages; set "maxmemory-policy noeviction" in redis.conf'
            )
        if self._seals and str(info.get("redis_version")).startswith("6."):
            found.append("Redis 6 saves the key to erased text; upgrade it, or allow BGREWRITEAOF")
        return found

    async def _patiently(self, call: Callable[[], Awaitable[Any]]) -> Any:
        return await self._retry.call(partial(self._client.reconnecting, call))

    async def _run(self, operation: str, **arguments: object) -> Any:
        payload = json.dumps(arguments, ensure_ascii=False)
        while True:
            call = [operation, payload, self._generation]
            try:
                if operation in _READS:
                    return await self._patiently(partial(self._script, args=call))
                return await self._patiently(self._replication.attempts(*call))
            except exceptions.ResponseError as error:
                if not str(error).startswith("EMPTIED"):
                    raise
            await self._join()

    async def _join(self) -> None:
        """Gives Redis each table of which it has none, or an older one than this host's copy."""
        tables, generation = self._copy.model_dump()["tables"], uuid.uuid4().hex
        ending = "" if self._may_rewrite else _SEALED
        joined, restored = await self._run(
            "join", format=FORMAT, new=generation, ending=ending, tables=tables
        )
        if restored or not joined.startswith(self._generation.removesuffix(_SEALED)):
            log.warning(
                "Redis has lost data, which may include history and waiting messages. "
                "Restored from the copy in %s: %s",
                self._folder,
                ", ".join(sorted(restored)) or "nothing",
            )
        if joined.endswith(_SEALED):
            await self._patiently(self._keys.sync)
        self._generation = joined

    @property
    def _seals(self) -> bool:
        """Text is encrypted, by every process, once any may not have Redis rewrite its files."""
        return self._generation.endswith(_SEALED)

    def _payload(self, record: Record) -> str:
        return self._keys.seal(record) if self._seals else record.model_dump_json()

    def _opened(self, payloads: str) -> str:
        """One payload, or one a line."""
        return "\n".join(map(self._keys.unseal, payloads.split("\n"))) if self._seals else payloads

    async def _sync_keys(self) -> None:
        if self._seals:
            await self._patiently(self._keys.sync)

    async def _erase(self, operation: str, **arguments: object) -> None:
        await self._run(operation, **arguments)
        self._has_erased = True
        self.leftover_seconds = self._keys.lifetime_seconds if self._seals else _REWRITTEN_WITHIN

    async def _rewrite_if_due(self, at_once: bool = False) -> None:
        """One process at a time, and with rests, so that Redis is not forking all the time."""
        if not (self._may_rewrite and (erased := await self._run("erased"))):
            return
        turn, started = uuid.uuid4().hex, time.monotonic()
        my_turn = await self.swap("upkeep", "rewriting", None, turn, _LONGEST_REST)
        if (my_turn or at_once) and await rewrite_files(self._client):
            await self._run("rewritten", erased=erased)
            rest = min(_SHORTEST_REST + 4 * (time.monotonic() - started), _LONGEST_REST)
            await self.swap("upkeep", "rewriting", turn, turn, rest)

    async def _refresh_copy(self) -> None:
        async with self._copying:
            tables = dict(self._copy.tables)
            known = {name: tables[name].version if name in tables else "" for name in LASTING}
            if changed := await self._run("changed", known=known):
                for name, version, entries in changed:
                    tables[name] = Table(version=version, entries=dict(entries))
                self._copy = LastingCopy(tables=tables)
                await asyncio.to_thread(save_privately, self._folder / "choices.json", self._copy)

    async def wait(self, channel: str, seconds: float) -> None:
        # To BLPOP, zero means for ever; and the socket's time limit applies to it too.
        seconds = min(max(seconds, 0.01), 0.4 * SOCKET_SECONDS)
        await self._patiently(lambda: self._redis.blpop([f"backchat:bell:{channel}"], seconds))


async def _regularly(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_UPKEEP_SECONDS)
        try:
            await step()
        except Exception:
            log.exception("Redis's upkeep failed; trying again in a minute")
            await asyncio.sleep(60)
