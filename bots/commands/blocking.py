"""/block and /unblock."""

from bots.commands.call import Call, Response
from bots.inbound.access import BLOCKED, parse_target
from bots.state.bot import Bot

_LISTED = 50


async def blocked(bot: Bot) -> list[str]:
    return sorted(await bot.store.read(BLOCKED))


async def _usage(call: Call) -> Response:
    entries = sorted({*await blocked(call.bot), *call.bot.settings.block})
    listed = ", ".join(entries[:_LISTED] + ["…"] * (len(entries) > _LISTED))
    return call.respond("block_usage", entries=listed or call.say("nobody"))


async def block(call: Call) -> Response:
    if not (target := parse_target(call.message.text, call.message.chat)):
        return await _usage(call)
    if target in call.bot.settings.admins:
        return call.respond("admin_not_blocked")
    await call.bot.store.put(BLOCKED, target, call.message.author)
    return call.respond("blocked", target=target)


async def unblock(call: Call) -> Response:
    if not (target := parse_target(call.message.text, call.message.chat)):
        return await _usage(call)
    was_blocked = await call.bot.store.get(BLOCKED, target)
    await call.bot.store.put(BLOCKED, target, None)
    if target in call.bot.settings.block:
        return call.respond("blocked_on_host", target=target)
    return call.respond("unblocked" if was_blocked else "not_blocked", target=target)
