"""What each chat command does. `table.py` lists them, and says who may use them."""

import logging
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import get_args

from bots.locales import say
from bots.platform import Incoming
from bots.state.bot import BLOCKED, CHOICES, Bot, parse_target
from engine.queue.messages import SOURCES, Message, Outcome
from engine.queue.switch import Heartbeat

_CHANGES = [f"{name} {value}" for name, values in CHOICES.items() for value in values]
_LISTED = 50
_DAY_MINUTES = 24 * 60
log = logging.getLogger(__name__)
_UNPIN = "-"


@dataclass(frozen=True)
class Response:
    text: str
    buttons: dict[str, str] = field(default_factory=dict)
    """Labels, and the command that each stands for."""
    as_written: bool = False


@dataclass(frozen=True)
class CommandCall:
    bot: Bot
    message: Message
    """Its text is the command's argument."""
    direct: bool = False
    quoted: str | None = ""
    """As `Incoming.quoted_text`. A slow command is given neither of these two."""

    def say(self, key: str, **values: object) -> str:
        return say(self.message.language, key, **values)

    def respond(self, key: str, **values: object) -> Response:
        return Response(self.say(key, **values))


def _erased(call: CommandCall, phrase: str) -> Response:
    """With the time by which the text is gone from the store's files too, unless it is already."""
    lines, minutes = [call.say(phrase)], math.ceil(call.bot.store.leftover_seconds / 60)
    if minutes >= _DAY_MINUTES:
        lines.append(call.say("leftover_days", days=math.ceil(minutes / _DAY_MINUTES)))
    elif minutes:
        lines.append(call.say("leftover_minutes", minutes=minutes))
    return Response("\n".join(lines))


async def reset(call: CommandCall) -> Response:
    await call.bot.store.reset(call.message.chat)
    return _erased(call, "reset")


async def forget(call: CommandCall) -> Response:
    await call.bot.store.forget(call.message.author)
    return _erased(call, "forgot")


async def privacy(call: CommandCall) -> Response:
    settings = call.bot.settings
    return call.respond("privacy", exchanges=settings.history_exchanges, days=settings.history_days)


async def identify(call: CommandCall) -> Response:
    return call.respond("id", author=call.message.author, room=call.message.chat.room)


async def setting_changes(_bot: Bot, _incoming: Incoming) -> list[str]:
    return _CHANGES


async def settings(call: CommandCall) -> Response:
    bot, room = call.bot, call.message.chat.room
    change = " ".join(call.message.text.lower().split())
    if change not in _CHANGES:
        chosen = dict((await bot.preferences([room]))[room])
        current = [f"{name} {value}" for name, value in chosen.items()]
        others = (change for change in _CHANGES if change not in current)
        return Response(call.say("settings", **chosen), {c: f"/settings {c}" for c in others})
    name, value = change.split()
    await bot.choose(room, name, value)
    log.info("%s ran /settings %r in %s", call.message.author, change, room)
    lines = [call.say(f"chose_{name}_{value}")]
    if name == "trigger" and value != "mention" and call.bot.platform.missing_permission_notice:
        lines.append(call.say(call.bot.platform.missing_permission_notice))
    return Response("\n".join(lines))


async def blocked(bot: Bot, _incoming: Incoming | None = None) -> list[str]:
    return sorted(await bot.store.read(BLOCKED))


async def _block_usage(call: CommandCall) -> Response:
    entries = sorted({*await blocked(call.bot), *call.bot.settings.block})
    listed = ", ".join(entries[:_LISTED] + ["…"] * (len(entries) > _LISTED))
    return call.respond("block_usage", entries=listed or call.say("nobody"))


async def block(call: CommandCall) -> Response:
    if not (target := parse_target(call.message.text, call.message.chat)):
        return await _block_usage(call)
    if target in call.bot.settings.admins:
        return call.respond("admin_not_blocked")
    await call.bot.store.put(BLOCKED, target, call.message.author)
    return call.respond("blocked", target=target)


async def unblock(call: CommandCall) -> Response:
    if not (target := parse_target(call.message.text, call.message.chat)):
        return await _block_usage(call)
    was_blocked = await call.bot.store.get(BLOCKED, target)
    await call.bot.store.put(BLOCKED, target, None)
    if target in call.bot.settings.block:
        return call.respond("blocked_on_host", target=target)
    return call.respond("unblocked" if was_blocked else "not_blocked", target=target)


async def model_names(bot: Bot, _incoming: Incoming | None = None) -> list[str]:
    return await bot.selector.checkpoints()


async def pin_choices(bot: Bot, _incoming: Incoming) -> list[str]:
    return [*await model_names(bot), _UNPIN]


async def _serving(call: CommandCall) -> str:
    return (await call.bot.selector.serving([call.message.chat]))[0].name


async def _picker(call: CommandCall, command: str) -> dict[str, str]:
    return {name: f"/{command} {name}" for name in await model_names(call.bot)}


async def models(call: CommandCall) -> Response:
    text = call.say(
        "models",
        names=", ".join(await model_names(call.bot)) or call.say("no_workers"),
        default=(await call.bot.selector.default()).name,
        here=await _serving(call),
    )
    return Response(text, await _picker(call, "model"))


async def model(call: CommandCall) -> Response:
    if not call.message.text:
        buttons = {call.say("follow_default"): f"/model {_UNPIN}", **await _picker(call, "model")}
        return Response(call.say("model_usage", here=await _serving(call)), buttons)
    name = None if call.message.text == _UNPIN else call.message.text
    await call.bot.selector.pin(call.message.chat.room, name)
    return call.respond("pinned" if name else "unpinned", name=name)


async def default(call: CommandCall) -> Response:
    if not call.message.text:
        return Response(call.say("default_usage"), await _picker(call, "default"))
    await call.bot.selector.set_default(call.message.text)
    return call.respond("default_set", name=call.message.text)


async def rollback(call: CommandCall) -> Response:
    request = f"{call.message.chat} {call.message.id}"
    return call.respond("rolled_back", name=await call.bot.selector.rollback(request))


def _duration(seconds: float) -> str:
    """A run that has only just begun may report an endless time."""
    return str(timedelta(seconds=round(seconds))) if 0 <= seconds < 1e9 else "?"


def _tally(names: list[str]) -> str:
    return ", ".join(f"{name} ×{count}" for name, count in sorted(Counter(names).items()))


def _connection(call: CommandCall) -> str:
    health = call.bot.platform.health
    if not health.ok:
        problems = "; ".join(f"{part}: {reason}" for part, reason in health.problems.items())
        return call.say("status_down", problems=problems)
    if failure := health.last_failure:
        ago = _duration(time.time() - failure.at)
        return call.say("status_recovered", reason=failure.reason, ago=ago)
    return call.say("status_up")


def _latency(call: CommandCall) -> str:
    if not (seconds := sorted(call.bot.latencies)):
        return call.say("status_no_latency")
    count = len(seconds)
    median, slow = seconds[count // 2], seconds[count * 95 // 100]
    return call.say("status_latency", median=median, slow=slow, count=count)


def _training(call: CommandCall, workers: list[Heartbeat]) -> list[str]:
    runs = {run.name: run for worker in workers for run in worker.training}
    return [
        call.say("status_training", **dict(run), left=_duration(run.seconds_left))
        for run in runs.values()
    ]


async def status(call: CommandCall) -> Response:
    store, selector = call.bot.store, call.bot.selector
    workers, counts = await selector.workers(), await store.counts()
    devices = _tally([worker.device for worker in workers])
    pins = _tally([model.name for model in (await selector.pins()).values()])
    default = (await selector.default()).name
    totals = {name: counts.get(name, 0) for name in ("received", *get_args(Outcome))}
    lines = [
        _connection(call),
        call.say("status_workers", devices=devices or call.say("none")),
        call.say("status_queue", **(await store.depth(call.bot.account))._asdict()),
        _latency(call),
        call.say("status_models", default=default, pins=pins or call.say("none")),
        call.say("status_counts", **totals),
        call.say("status_sources", **dict.fromkeys(SOURCES, 0) | await store.sources()),
        *_training(call, workers),
    ]
    return Response("\n".join(lines))
