"""Runs in which the traffic itself is the trouble: too much of it, or a message that is fatal."""

import asyncio
import itertools
from statistics import median
from time import monotonic

import redis

from engine.queue.policy import LAST_ATTEMPT
from tests.faults.checker import UNANSWERED
from tests.faults.crowd import ticks
from tests.faults.inside import KILLS, RAISES
from tests.faults.rig import Rig
from tests.faults.trace import tags
from tests.support.running import eventually

UNBOUNDED, UNTOLD = "unbounded", "failed without a notice"
_CAPACITY, _BATCH = 40, 8
_MOST_GROWTH = 16e6  # bytes, in a process whose queues were full already


def _excuse(report, expected):
    """Takes the messages that had to go unanswered off the faults, and counts them."""
    unanswered = report.found.faults[UNANSWERED]
    report.found.faults[UNANSWERED] = [tag for tag in unanswered if not expected(tags(tag)[0])]
    return len(unanswered) - len(report.found.faults[UNANSWERED])


def _store_bytes(rig):
    if not rig.redis:
        return (rig.settings.home / "backchat.db").stat().st_size
    with redis.Redis.from_url(rig.redis.url) as client:
        return client.info("memory")["used_memory"]


class Flood:
    def __init__(self, rig):
        self._rig, self.deepest = rig, 0
        self._accounts = [one.room(1).rpartition(":")[0] for one in (rig.telegram, rig.discord)]

    async def depths(self):
        return [await self._rig.store.depth(account) for account in self._accounts]

    async def pour(self, chats, messages):
        """Ten times what the model can take. Returns what quiet chats said meanwhile, one each."""
        crowd, quiet, pace = self._rig.crowd, [], ticks(10 * _CAPACITY)
        for index, chat in zip(range(messages), itertools.cycle(chats)):
            await anext(pace)
            await crowd.say(chat)
            if index % 200 == 199:
                quiet += [await crowd.say(one) for one in crowd.add_chats(2)]
                self.deepest = max(self.deepest, *(depth.waiting for depth in await self.depths()))
        return quiet

    async def stored(self):
        return (await self._rig.store.counts()).get("received") == len(self._rig.crowd.log.said)

    async def over(self):
        return await self.stored() and not any(map(sum, await self.depths()))


async def overload(folder, store, messages, chats, bot_queue):
    """One chat floods, then `chats` do, which is more than enough to fill each bot's queue."""
    rig = Rig(folder, store, batch_size=_BATCH, bot_queue=bot_queue)
    async with rig.running(model_seconds=_BATCH / _CAPACITY):
        flood, flooders = Flood(rig), rig.crowd.add_chats(chats, groups_only=True)
        # Telegram's times are whole seconds, so a flood in the bot's first would be a backlog.
        await asyncio.sleep(1)
        quiet = {"one floods": await flood.pour(flooders[:1], messages // 4)}
        quiet["many flood"] = await flood.pour(flooders, messages // 4)
        await rig.unless_stalled(eventually(flood.stored, None))
        peaks, size = [part.gauges.peak_bytes for part in rig.parts], _store_bytes(rig)
        quiet["many flood"] += await flood.pour(flooders, messages // 2)
        ended = monotonic()
        await rig.unless_stalled(eventually(flood.over, None))
        figures = {"seconds to empty the queues": round(monotonic() - ended)}
        figures["most waiting for one bot"] = flood.deepest
        added = (_store_bytes(rig) - size) / (messages // 2)
        figures["bytes added to the store by each message of the second half"] = round(added)
        report = await rig.report(notices=("away", "busy"))

    names = {chat.name for chat in flooders}
    figures["flooders' messages refused"] = _excuse(report, lambda tag: tag.chat in names)
    for phase, said in quiet.items():
        waits = [report.found.waits.get(tag, float("inf")) for tag in said]
        figures[f"quiet chats while {phase}"] = len(said)
        figures[f"their median wait while {phase}, s"] = round(median(waits), 1)
        figures[f"their longest wait while {phase}, s"] = round(max(waits), 1)
    for part, before in zip(rig.parts, peaks, strict=True):
        growth = part.gauges.peak_bytes - before
        figures[f"MB added to `{part.command}` in the second half"] = round(growth / 1e6, 1)
        if growth > _MOST_GROWTH:
            report.found.faults[UNBOUNDED].append(f"the memory of `{part.command}`")
    if flood.deepest > bot_queue:
        report.found.faults[UNBOUNDED].append("a bot's queue")
    if figures["flooders' messages refused"] != report.stored["busy"]:
        report.found.faults[UNANSWERED].append("more or fewer than were counted as busy")
    report.figures = figures
    return report


async def poison(folder, store, fatal):
    """Amid others in one batch, a message makes the model raise, and `fatal` kill its process."""
    rig = Rig(folder, store, takeover_seconds=1)
    async with rig.running(workers=2, model_seconds=0.02):
        crowd, culprits = rig.crowd, {}

        async def all_given_up():
            return (await rig.store.counts()).get("undeliverable", 0) >= len(culprits)

        chats = crowd.add_chats(60)
        batch = [chat for chat in chats if chat.standin is rig.telegram]
        for words in ([RAISES], [KILLS] * fatal):
            bad = {batch.pop(rig.rng(word).randrange(len(batch))): word for word in words}
            for chat in [*batch[:10], *bad, *batch[10:]]:
                tag = await crowd.say(chat, f" {bad.get(chat, 'is harmless')}.")
                culprits |= {tag: chat} if chat in bad else {}
            others = [chat for chat in chats if chat not in culprits.values()]
            await rig.unless_stalled(eventually(all_given_up, None), crowd.chatter(others, 30))
        report = await rig.report(notices=("away", "failed"), crashes=fatal * LAST_ATTEMPT)
    given_up = _excuse(report, culprits.__contains__)
    if report.found.counts["failed notices"] < given_up:
        report.found.faults[UNTOLD].append(", ".join(map(str, culprits)))
    deaths = sum(len(part.crashes) for part in rig.parts)
    report.figures = {"bad messages given up": given_up, "processes that they killed": deaths}
    return report


async def scale(folder, workers, model_seconds=0.5, rounds=20):
    """Offers more than the workers can take, and times the answers of the rounds in the middle."""
    rig = Rig(folder, "redis")
    async with rig.running(workers, model_seconds=model_seconds):
        crowd, at_once = rig.crowd, workers * rig.settings.batch_size
        chats = crowd.add_chats(4 * at_once, groups_only=True)
        pace = ticks(1.5 * at_once / model_seconds)
        for _, chat in zip(range((rounds + 4) * at_once), itertools.cycle(chats)):
            await anext(pace)
            await crowd.say(chat)
        report = await rig.report()
    first, last = crowd.log.heard[4 * at_once], crowd.log.heard[(4 + rounds) * at_once]
    report.figures["answers a second"] = round(rounds * at_once / (last.at - first.at), 1)
    report.figures["the most that the model allows"] = at_once / model_seconds
    return report
