"""The commands about a person's own data, /settings, /block and /unblock."""

import logging

from bots.commands.call import CommandCall, Response
from bots.state.access import BLOCKED, parse_target
from bots.state.bot import CHOICES, Bot

_CHANGES = [f"{name} {value}" for name, values in CHOICES.items() for value in values]
_LISTED = 50
log = logging.getLogger(__name__)


async def reset(call: CommandCall) -> Response:
    await call.bot.store.reset(call.message.chat)
    return call.respond("reset")


async def forget(call: CommandCall) -> Response:
    await call.bot.store.forget(call.message.author)
    return call.respond("forgot")


async def privacy(call: CommandCall) -> Response:
    settings = call.bot.settings
    return call.respond("privacy", exchanges=settings.history_exchanges, days=settings.history_days)


async def identify(call: CommandCall) -> Response:
    return call.respond("id", author=call.message.author, room=call.message.chat.room)


async def setting_changes(_bot: Bot) -> list[str]:
    return _CHANGES


async def settings(call: CommandCall) -> Response:
    rooms, room = call.bot.rooms, call.message.chat.room
    change = " ".join(call.message.text.lower().split())
    if change not in _CHANGES:
        chosen = dict((await rooms.preferences([room]))[room])
        current = [f"{name} {value}" for name, value in chosen.items()]
        others = (change for change in _CHANGES if change not in current)
        return Response(call.say("settings", **chosen), {c: f"/settings {c}" for c in others})
    name, value = change.split()
    await rooms.choose(room, name, value)
    log.info("%s ran /settings %r in %s", call.message.author, change, room)
    lines = [call.say(f"chose_{name}_{value}")]
    if name == "trigger" and value != "mention" and call.bot.platform.missing_permission_notice:
        lines.append(call.say(call.bot.platform.missing_permission_notice))
    return Response("\n".join(lines))


async def blocked(bot: Bot) -> list[str]:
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
