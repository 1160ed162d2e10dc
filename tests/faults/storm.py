"""Steady traffic, while everything that can fail does so."""

import asyncio
import itertools
import sys

from bots.outbound.delivery import _SENDERS
from tests.faults import weather
from tests.faults.checker import REPEATS, RESENT
from tests.faults.lanes import Lanes
from tests.faults.rig import Rig

ABANDONED = "resumable session abandoned"
_MOST_REPEATS, _LONG_RUN = 0.002, 50_000  # a short run has far more faults for each message
STALE = "stale commits that reached the fence"


def _check_repeats(rig, found):
    """A send may repeat if its outcome was unknown, or it was in flight when its bot went."""
    unknown = (f"telegram send: {kind}" for kind in weather.KINDS if kind.endswith("effect"))
    causes = sum(rig.happened[kind] for kind in unknown) + _SENDERS * rig.gauge("telegram_turns")
    if found.counts[REPEATS] > causes:
        found.faults[RESENT].append(f"{found.counts[REPEATS]} on Telegram, for {causes} causes")
    answered = len(found.waits)
    if answered > _LONG_RUN and found.counts[REPEATS] >= _MOST_REPEATS * answered:
        found.faults[RESENT].append(f"{found.counts[REPEATS]} on Telegram, of {answered}")


async def _show_progress(crowd, messages):
    while True:
        await asyncio.sleep(60)
        print(f"{crowd.answered.total():,} of {messages:,} answered", file=sys.stderr)


async def storm(
    folder, store, messages, chats, rate, gap, silence, seed=0, fenced=True, only=None, **changes
):
    """Until `messages` are answered. Each lane rests `gap` seconds between faults, on average."""
    has_replica = store == "redis" and only in (None, "redis")
    rig = Rig(folder, "sentinel" if has_replica else store, seed, takeover_seconds=2, **changes)
    async with rig.running(workers=3, spare_bots=1, model_seconds=0.05, fenced=fenced):
        crowd, lanes = rig.crowd, Lanes(rig, gap, rate)
        chosen = {name: faults for name, faults in lanes.all().items() if only in (None, name)}
        for one in rig.weathers.values():
            one.failing_sends, one.silence_seconds = 0.03, silence

        def enough():
            kinds = itertools.product(("telegram", "discord"), weather.KINDS)
            return (
                crowd.answered.total() >= messages
                and all(rig.happened.get(f"{name} send: {kind}") for name, kind in kinds)
                and (rig.gauge("stale_commits") or not rig.redis)
            )

        chatter = crowd.chatter(crowd.add_chats(chats), rate)
        progress = _show_progress(crowd, messages)
        await rig.unless_stalled(chatter, progress, lanes.blow(chosen, enough))
        for one in rig.weathers.values():
            one.failing_sends = 0
        report = await rig.report(settles=fenced)
    rig.happened["discord: sessions resumed"] = rig.discord.gateway.resumes
    rig.happened["discord: sessions begun"] = rig.discord.gateway.identifies
    for name in ("telegram", "discord"):
        rig.happened[f"{name}: lease changed hands"] = rig.gauge(f"{name}_turns") - 1
    if rig.redis:  # one process has one worker
        rig.happened[STALE] = rig.gauge("stale_commits")
    _check_repeats(rig, report.found)
    report.found.faults[ABANDONED] = ["after the gateway was cut"] * lanes.abandoned
    return report
