"""The commands that list and switch checkpoints."""

from bots.commands.call import CommandCall, Response
from bots.state.bot import Bot

_UNPIN = "-"


async def names(bot: Bot) -> list[str]:
    return await bot.selector.checkpoints()


async def names_or_unpin(bot: Bot) -> list[str]:
    return [*await names(bot), _UNPIN]


async def _serving(call: CommandCall) -> str:
    return (await call.bot.selector.serving([call.message.chat]))[0].name


async def _picker(call: CommandCall, command: str) -> dict[str, str]:
    return {name: f"/{command} {name}" for name in await names(call.bot)}


async def models(call: CommandCall) -> Response:
    text = call.say(
        "models",
        names=", ".join(await names(call.bot)) or call.say("no_workers"),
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
