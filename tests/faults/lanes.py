"""The faults of a storm, in lanes that run side by side, so that they meet."""

import asyncio
import itertools
import random
import time
from collections import Counter
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from bots.locales import say
from tests.faults import weather
from tests.faults.checker import Switch
from tests.faults.rig import STALL_SECONDS
from tests.support.redis_sentinel import RedisSentinel
from tests.support.running import ADMIN, until

_RARITY = {"worker": 0.3, "redis": 3}
REDIS_FAULTS = {
    "master killed, and its replica promoted": RedisSentinel.replace_master,
    "master frozen, and its replica promoted": RedisSentinel.freeze_master,
    "failover ordered": RedisSentinel.switch_over,
    "master and replica killed and restarted": RedisSentinel.restart_both,
}
_until = partial(until, timeout=None)
_CONFIRMATIONS = {"default": "default_set", "rollback": "rolled_back"}


class Lanes:
    """Each lane goes through its faults in seeded orders. A fault is counted once it has landed."""

    def __init__(self, rig, gap, rate):
        self._rig, self._gap, self._rate = rig, gap, rate
        self._takeover = rig.settings.takeover_seconds
        self._admin_groups = itertools.count(100)
        self.abandoned = 0

    def all(self):
        blows = [self._kill, self._terminate, self._pause_briefly, self._pause_past_takeover]
        lanes = {
            part.command: [partial(b, part.command) for b in blows] for part in self._rig.parts
        }
        receiver = "discord" if self._rig.redis else "run"
        lanes[receiver] += [self._cut_gateway, self._end_session, partial(self._lapse, receiver)]
        if self._rig.redis:
            lanes["redis"] = [partial(self._strike_redis, what) for what in REDIS_FAULTS]
        lanes["polls"] = [partial(self._spoil_poll, kind) for kind in weather.KINDS]
        return {**lanes, "models": [self._switch, self._switch_and_roll_back]}

    async def blow(self, lanes, enough):
        """Until every fault has had a turn, and `enough()`."""
        await all_of(*(self._lane(name, faults, enough) for name, faults in lanes.items()))

    async def _lane(self, name, faults, enough):
        rng = self._rig.rng(f"lane {name}")
        for turn in itertools.count():
            for fault in rng.sample(faults, len(faults)):
                is_rested = self._rest(name, rng.uniform(0, 2 * self._gap * _RARITY.get(name, 1)))
                while True:
                    await asyncio.sleep(0.2)
                    if turn and enough():
                        return
                    if is_rested():
                        break
                async with asyncio.timeout(STALL_SECONDS):  # some wait for the bot to recover
                    await fault(rng)

    def _rest(self, lane, seconds):
        """A rest lasts a time and its answers, so a slow machine has as many faults a message."""
        answered = self._rig.crowd.answered
        platforms = [lane] if lane in answered else ["telegram", "discord"]
        goal = Counter({name: answered[name] + seconds * self._rate / 2 for name in platforms})
        end = time.monotonic() + seconds
        return lambda: time.monotonic() >= end and answered >= goal

    async def _catch(self, command, rng):
        """Freeze a bot that holds its lease, or a worker: most often one that holds tickets."""
        parts = [part for part in self._rig.parts if part.command == command]
        anyone = command == "worker" and rng.random() < 0.3
        while True:
            part = random.choice(parts)  # not seeded, since timing decides how many draws it takes
            if (anyone or part.gauges.at_work) and part.signal(SIGSTOP):
                return part
            await asyncio.sleep(0.01)

    async def _end(self, command, rng, number, what):
        part = await self._catch(command, rng)
        starts = part.starts
        self._rig.happened[f"{command}: {what}"] += part.signal(number)
        part.signal(SIGCONT)
        await _until(lambda: part.starts > starts)

    async def _kill(self, command, rng):
        await self._end(command, rng, SIGKILL, "killed")

    async def _terminate(self, command, rng):
        await self._end(command, rng, SIGTERM, "restarted with SIGTERM")

    async def _pause(self, command, rng, share, what):
        part = await self._catch(command, rng)
        await asyncio.sleep(share * self._takeover)
        self._rig.happened[f"{command}: {what}"] += part.signal(SIGCONT)

    async def _pause_briefly(self, command, rng):
        await self._pause(command, rng, rng.uniform(0.1, 0.7), "paused briefly")

    async def _pause_past_takeover(self, command, rng):
        await self._pause(command, rng, rng.uniform(1.2, 2.5), "paused past the takeover time")

    async def _strike_redis(self, what, _rng):
        await asyncio.to_thread(REDIS_FAULTS[what], self._rig.redis)
        self._rig.happened[f"redis: {what}"] += 1

    async def _spoil_poll(self, kind, _rng):
        telegram = self._rig.weathers["telegram"]
        telegram.next_poll = kind
        await _until(lambda: not telegram.next_poll)

    async def _session_at_work(self):
        """Wait for an answer by way of a connected session, which the bot thus knows to resume."""
        gateway, crowd = self._rig.discord.gateway, self._rig.crowd
        gateway.sessions_left = 1000  # a day's faults in minutes would make the bot ration them
        await _until(
            lambda: any(
                session.socket is not None and name in crowd.proven_sessions
                for name, session in gateway.sessions.items()
            )
        )

    async def _cut_gateway(self, _rng):
        """The bot must resume its session, unless its lease changes hands just then."""
        rig, gateway = self._rig, self._rig.discord.gateway
        await self._session_at_work()
        holders = [part for part in rig.parts if part.command == "discord" and part.gauges.at_work]
        before = (gateway.resumes, rig.gauge("discord_turns"))
        await gateway.drop()
        rig.happened["discord: gateway cut"] += 1
        await self._session_at_work()
        self.abandoned += len(holders) <= 1 and before == (
            gateway.resumes,
            rig.gauge("discord_turns"),
        )

    async def _end_session(self, _rng):
        await self._session_at_work()
        await self._rig.discord.gateway.drop(resumable=False)
        self._rig.happened["discord: session ended by Discord"] += 1

    async def _lapse(self, command, rng):
        """As after a long downtime, when Discord no longer knows the session."""
        await self._session_at_work()
        part = await self._catch(command, rng)
        starts = part.starts
        part.signal(SIGKILL)
        await self._rig.discord.gateway.drop(resumable=False)
        self._rig.happened["discord: killed, and its session lapsed"] += 1
        await _until(lambda: part.starts > starts)

    async def _order(self, name, argument, model):
        """Each command has a group of its own, so that no repeated send passes for its result."""
        asked, telegram = time.monotonic(), self._rig.telegram
        while True:
            group = next(self._admin_groups)
            await telegram.command(ADMIN, name, argument, group=group)
            (result, *_) = await telegram.replies(group, 1, timeout=None)
            if "No worker is running" not in result.text:
                break
            await asyncio.sleep(0.5)
        assert result.text == say("en", _CONFIRMATIONS[name], name=model), result.text
        self._rig.crowd.log.switches.append(Switch(model, asked, time.monotonic()))
        self._rig.happened[f"checkpoint: /{name}"] += 1

    async def _switch(self, _rng):
        other = "robot" if self._rig.crowd.log.switches[-1].model == "sailor" else "sailor"
        await self._order("default", other, other)

    async def _switch_and_roll_back(self, rng):
        before = self._rig.crowd.log.switches[-1].model
        await self._switch(rng)
        await asyncio.sleep(rng.uniform(0, self._gap))
        await self._order("rollback", "", before)


async def all_of(*coroutines):
    """Run them together until all return, or one raises; its error comes through unwrapped."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
