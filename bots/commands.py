"""The chat commands, written once for every platform."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bots.locales import say
from engine.errors import CheckpointError
from engine.messages import Message
from engine.settings import Settings
from engine.store.base import Store
from engine.switch import Switchboard
from engine.text.language import Language

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Command:
    name: str
    argument: str | None = None
    """What the text after the command is called, if it takes any."""
    admin: bool = False
    slow: bool = False
    """It waits for the workers, so it runs beside the intake instead of holding that up."""

    def about(self, language: Language) -> str:
        return say(language, f"about_{self.name}")


COMMANDS = {
    command.name: command
    for command in (
        Command("start"),
        Command("help"),
        Command("chat", "text"),
        Command("reset"),
        Command("forget"),
        Command("privacy"),
        Command("id"),
        Command("models", admin=True),
        Command("model", "name", admin=True, slow=True),
        Command("default", "name", admin=True, slow=True),
        Command("rollback", admin=True, slow=True),
    )
}


class Commands:
    """Each handler takes the message, whose text is the argument, and returns what to answer."""

    def __init__(self, store: Store, switchboard: Switchboard, settings: Settings) -> None:
        self._store, self._switchboard, self._settings = store, switchboard, settings

    def permits(self, command: Command, author: str) -> bool:
        return not command.admin or author in self._settings.admins

    async def run(self, command: Command, message: Message) -> str:
        if not self.permits(command, message.author):
            log.info("Refused /%s from %s, who is no admin", command.name, message.author)
            return say(message.language, "admins_only")
        if command.admin:
            log.info(
                "%s ran /%s %r in %s",
                message.author,
                command.name,
                message.text[:60],
                message.chat.room,
            )
        handler: Callable[[Message], Awaitable[str]] = getattr(self, f"_{command.name}")
        try:
            return await handler(message)
        except CheckpointError as error:
            return say(message.language, "not_switched", reason=error)

    async def _start(self, message: Message) -> str:
        return f"{say(message.language, 'welcome')}\n\n{await self._help(message)}"

    async def _help(self, message: Message) -> str:
        usable = (c for c in COMMANDS.values() if self.permits(c, message.author))
        return "\n".join(f"/{c.name}: {c.about(message.language)}" for c in usable)

    async def _reset(self, message: Message) -> str:
        await self._store.reset(message.chat)
        return say(message.language, "reset")

    async def _forget(self, message: Message) -> str:
        await self._store.forget(message.author)
        return say(message.language, "forgot")

    async def _privacy(self, message: Message) -> str:
        exchanges, days = self._settings.history_exchanges, self._settings.history_days
        return say(message.language, "privacy", exchanges=exchanges, days=days)

    async def _id(self, message: Message) -> str:
        return say(message.language, "id", author=message.author, room=message.chat.room)

    async def _serving(self, message: Message) -> str:
        return (await self._switchboard.serving([message.chat]))[0].name

    async def _models(self, message: Message) -> str:
        return say(
            message.language,
            "models",
            names=", ".join(await self._switchboard.checkpoints())
            or say(message.language, "no_workers"),
            default=(await self._switchboard.default()).name,
            here=await self._serving(message),
        )

    async def _model(self, message: Message) -> str:
        if not message.text:
            return say(message.language, "model_usage", here=await self._serving(message))
        name = None if message.text == "-" else message.text
        await self._switchboard.pin(message.chat.room, name)
        return say(message.language, "pinned" if name else "unpinned", name=name)

    async def _default(self, message: Message) -> str:
        if not message.text:
            return say(message.language, "default_usage")
        await self._switchboard.set_default(message.text)
        return say(message.language, "default_set", name=message.text)

    async def _rollback(self, message: Message) -> str:
        name = await self._switchboard.rollback(request=f"{message.chat} {message.id}")
        return say(message.language, "rolled_back", name=name)
