"""A whole deployment on loopback: both stand-ins, a store and the bot's processes."""

import asyncio
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from unittest.mock import patch

from aiohttp import web

from backchat.settings import AllSettings
from engine.lifecycle import race
from engine.queue.store import open_store
from tests.faults import checker
from tests.faults.crowd import Crowd
from tests.faults.processes import Part
from tests.faults.report import Report
from tests.faults.weather import Weather
from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.redis_sentinel import RedisSentinel
from tests.support.redis_server import RedisServer
from tests.support.running import ADMIN, eventually

FIRST_MODEL = "sailor"
CRASHED, MISCOUNTED, STALLED = "crashed", "miscounted", "stalled"
STALL_SECONDS = 180
_SETTINGS = {"user_rate": 0, "chat_rate": 0, "burst_seconds": 0, "pacing": False, "metrics_port": 0}


class Rig:
    """`folder/home` holds the toy models. `changes` are the bot's settings, in lower case.

    The store is "sqlite", "redis", or "sentinel" for a Redis with a replica and a Sentinel.
    """

    def __init__(self, folder, store, seed=0, **changes):
        self._folder, self._seed, self._kind = folder, seed, store
        self._changes = {**_SETTINGS, "home": folder / "home", "device": "cpu", **changes}
        self.happened, self.parts, self.weathers, self.redis = Counter(), [], {}, None
        self.stalled = False

    def rng(self, purpose):
        return random.Random(f"{self._seed} {purpose}")

    @asynccontextmanager
    async def running(self, workers=1, spare_bots=0, **model):
        """On SQLite, one `backchat run` stands for the workers and the bots."""
        async with AsyncExitStack() as stack:
            self.telegram = await self._serve(stack, TelegramStandIn)
            self.discord = await self._serve(stack, DiscordStandIn)
            self.crowd = Crowd([self.telegram, self.discord], self.rng("crowd"))
            self.crowd.log.switches.append(checker.Switch(FIRST_MODEL, 0, 0))
            self._changes["admins"] = self.telegram.author(ADMIN)
            if self._kind != "sqlite":
                self.redis = self._start_redis(stack)
                self._changes["redis_url"] = self.redis.url
            self.settings = AllSettings(**self._changes)
            self.store = await stack.enter_async_context(open_store(self.settings))
            apart = ["telegram", "discord"] * (1 + spare_bots) + ["worker"] * workers
            await self._start(stack, apart if self.redis else ["run"], model)
            yield self

    def _start_redis(self, stack):
        # With `everysec`, a killed Redis loses what it has confirmed while a sync was under way.
        if self._kind == "sentinel":
            return stack.enter_context(RedisSentinel(self._folder, appendfsync="always"))
        server = RedisServer(self._folder)
        server.start(appendfsync="always")
        stack.callback(server.kill)
        return server

    async def _serve(self, stack, kind):
        weather = self.weathers[kind.name] = Weather(kind.name, self.rng(kind.name), self.happened)
        application = partial(web.Application, middlewares=[weather.middleware])
        with patch.object(web, "Application", application):
            return await stack.enter_async_context(kind(checked=False))

    async def _start(self, stack, commands, model):
        env = {f"BACKCHAT_{name.upper()}": str(value) for name, value in self._changes.items()}
        env |= self.telegram.env | self.discord.env
        choice = Part(f"models use {FIRST_MODEL}", self._folder / "models.log", env)
        assert await choice.run_once() == 0, choice.log.read_text("utf-8")
        supervisors = await stack.enter_async_context(asyncio.TaskGroup())
        for number, command in enumerate(commands):
            self.parts.append(Part(command, self._folder / f"{command}{number}.log", env, **model))
            stack.callback(supervisors.create_task(self.parts[-1].keep_running()).cancel)
        await self.telegram.ready()
        await self.discord.ready()

    def gauge(self, name):
        return sum(getattr(part.gauges, name) for part in self.parts)

    async def unless_stalled(self, *steps):
        """Run until one of the steps ends, or the bot has long stopped answering."""

        async def stall():
            self.crowd.last_answer = time.monotonic()
            while time.monotonic() - self.crowd.last_answer < STALL_SECONDS:  # noqa: ASYNC110
                await asyncio.sleep(1)
            raise TimeoutError

        try:
            await race(stall(), *steps)
        except TimeoutError:
            self.stalled = True

    async def report(self, notices=("away",), crashes=0, settles=True):
        """Close the run and judge it. The store's own counts must agree with what was heard."""

        async def all_settled():
            counts = Counter(await self.store.counts())
            return 2 * counts["received"] <= counts.total()

        await self.unless_stalled(self.crowd.close())
        if settles and not self.stalled:
            await self.unless_stalled(eventually(all_settled, None))
        found = checker.check(self.crowd.log, self.settings.history_exchanges, notices)
        counts = Counter(await self.store.counts())
        if counts["answered"] != len(found.waits) or 2 * counts["received"] != counts.total():
            found.faults[MISCOUNTED].append(f"{len(found.waits)} had an answer; {dict(counts)}")
        ends = [f"{part.log.name}: exit {code}" for part in self.parts for code in part.crashes]
        if len(ends) > crashes:
            found.faults[CRASHED] += ends
        if self.stalled:
            found.faults[STALLED].append(f"no answer or no recovery for {STALL_SECONDS} s")
        return Report(self.crowd, found, counts, self.happened)
