"""/settings."""

import logging

from bots.commands.call import Call, Response
from bots.state.bot import Bot
from bots.state.rooms import CHOICES

_CHANGES = [f"{name} {value}" for name, values in CHOICES.items() for value in values]
log = logging.getLogger(__name__)


async def changes(_bot: Bot) -> list[str]:
    return _CHANGES


async def settings(call: Call) -> Response:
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
    if name == "trigger" and value != "mention" and call.bot.platform.deafness:
        lines.append(call.say(call.bot.platform.deafness))
    return Response("\n".join(lines))
