"""Has Redis write its files anew, because deleted text stays in them until then."""

import asyncio
import logging
from contextlib import suppress

from redis import exceptions
from redis.asyncio import Redis

from engine.queue.store.redis_client import Client, replicas_in

_BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
log = logging.getLogger(__name__)


async def may_rewrite(redis: Redis) -> bool:
    """Redis checks a command as it is queued, so this finds out without running it."""
    async with redis.client() as connection:
        await connection.execute_command("MULTI")  # type: ignore[no-untyped-call]
        try:
            await connection.bgrewriteaof()
            await connection.bgsave()
        except exceptions.ResponseError:
            return False
        finally:
            await connection.execute_command("DISCARD")  # type: ignore[no-untyped-call]
    return True


async def _finish_writing(server: Redis, status: str = "") -> None:
    while any(map((info := await server.info("persistence")).get, _BUSY)):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    if status and info[status] != "ok":
        raise exceptions.ResponseError(f"{status} is {info[status]}")


async def _has_snapshot(server: Redis) -> bool:
    """Asking for one where there is none would put text on a disk that the operator keeps free."""
    info = await server.info()
    loaded = info.get("rdb_last_load_keys_loaded") and not info["aof_enabled"]
    if loaded or info.get("rdb_saves") or info.get("repl_backlog_active"):
        return True
    with suppress(exceptions.ResponseError):
        return bool((await server.config_get("save")).get("save"))
    return True


async def _rewrite(server: Redis) -> None:
    await _finish_writing(server)  # what is under way began before the text was erased
    if (await server.info("persistence"))["aof_enabled"]:
        await server.bgrewriteaof()
        await _finish_writing(server, "aof_last_bgrewrite_status")
    if await _has_snapshot(server):
        await server.bgsave()
        await _finish_writing(server, "rdb_last_bgsave_status")


async def rewrite_files(client: Client) -> bool:
    """The master's and its replicas'. Whether all of them have been rewritten."""
    try:
        await _rewrite(client.master)
        for replica in replicas_in(await client.master.info("replication")):
            async with client.server(replica["ip"], replica["port"]) as server:
                await _rewrite(server)
    except exceptions.RedisError as error:
        log.warning("Erased text is still in Redis's files (%s); trying again soon", error)
        return False
    return True
