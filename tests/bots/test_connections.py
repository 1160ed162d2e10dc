"""What stands between the bot and the world, on both platforms: Redis and a proxy."""

import asyncio
import base64
from contextlib import suppress
from urllib.parse import urlsplit

from engine.settings import Settings
from engine.store import open_store
from tests.support.redis_server import free_port
from tests.support.running import eventually


async def test_a_redis_restart_heals_itself(app, start, redis_server):
    async def all_answered():
        return await store.counts() == {"received": 2, "answered": 2}

    async with open_store(Settings(redis_url=redis_server.url)) as store, start(store=store):
        await app.ask(1, "before")
        redis_server.kill()
        await app.say(1, "during")
        await asyncio.to_thread(redis_server.start)
        assert await app.texts(1, 2) == ["echo: before", "echo: during"]
        await eventually(all_answered)


async def pipe(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


async def test_all_traffic_goes_through_the_platforms_proxy(app, start):
    real = urlsplit(app.env[f"BACKCHAT_{app.name.upper()}_API_URL"])
    requests, relays = [], []

    async def relay(reader, writer):
        """Whatever address is asked for, it leads to the stand-in."""
        relays.append(asyncio.current_task())
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection(real.hostname, real.port)
        far_writer.write(requests[-1])
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        changes = {
            f"{app.name}_proxy": f"http://me:pass@127.0.0.1:{proxy.sockets[0].getsockname()[1]}",
            f"{app.name}_api_url": f"http://127.0.0.1:{free_port()}",  # where nothing listens
        }
        async with start(**changes):
            assert await app.ask(1, "one") == "echo: one"
            assert await app.run(1, "chat", "two") == "echo: two"
        await asyncio.wait(relays)
    assert all(base64.b64encode(b"me:pass") in request for request in requests)
    assert any(b"/gateway?" in request for request in requests) == (app.name == "discord")
