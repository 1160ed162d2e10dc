import asyncio
from contextlib import asynccontextmanager

import openai
import pytest

from backchat.settings import AllSettings
from bots.web.server import WebServer
from tests.support.running import until, working


@pytest.fixture
def listen(store):
    """Runs a server with some settings changed, and gives its address."""

    @asynccontextmanager
    async def listening(**changes):
        server, stop = WebServer(store, AllSettings(http_port=0, **changes)), asyncio.Event()
        async with asyncio.TaskGroup() as group:
            group.create_task(server.run(stop))
            yield await until(lambda: server.address)
            stop.set()

    return listening


@pytest.fixture
async def worker(catalog, store, settings):
    """Its default is `sailor`."""
    async with working(store, settings) as selector:
        yield selector


@pytest.fixture
async def address(worker, listen):
    async with listen() as found:
        yield found


def client_of(address, key="none"):
    return openai.AsyncOpenAI(base_url=f"{address}/v1", api_key=key, max_retries=0)


@pytest.fixture
async def client(address):
    async with client_of(address) as opened:
        yield opened


def chat_of(*turns):
    roles = ["user", "assistant"] * len(turns)
    return [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]


async def ask(client, *turns, model="default", **options):
    found = await client.chat.completions.create(model=model, messages=chat_of(*turns), **options)
    return found.choices[0].message.content
