"""The commands about a person's own data."""

from bots.commands.call import Call, Response


async def reset(call: Call) -> Response:
    await call.bot.store.reset(call.message.chat)
    return call.respond("reset")


async def forget(call: Call) -> Response:
    await call.bot.store.forget(call.message.author)
    return call.respond("forgot")


async def privacy(call: Call) -> Response:
    settings = call.bot.settings
    return call.respond("privacy", exchanges=settings.history_exchanges, days=settings.history_days)


async def identify(call: Call) -> Response:
    return call.respond("id", author=call.message.author, room=call.message.chat.room)
