"""Every command, and who may use it. The platforms' menus and /help are made from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from bots.commands import handlers, teaching
from bots.commands.handlers import CommandCall, Response
from bots.locales import say
from bots.platform import Incoming
from bots.state.bot import Bot
from engine.text.language import Language


@dataclass(frozen=True)
class Command:
    name: str
    handler: Callable[[CommandCall], Awaitable[Response]] | None
    """None for the commands that a worker answers."""
    right: Literal["anyone", "user", "manager", "admin"] = "user"
    """`anyone` includes people who are blocked; a `manager` is one of a group's own admins."""
    argument: str | None = None
    """What the text after the command is called, if it takes any."""
    suggest: Callable[[Bot, Incoming], Awaitable[list[str]]] | None = None
    slow: bool = False
    """It waits for the workers, so it runs beside the intake instead of holding that up."""

    def about(self, language: Language) -> str:
        return say(language, f"about_{self.name}")


async def _help(call: CommandCall) -> Response:
    admin = call.message.author in call.bot.settings.admins
    usable = (command for command in COMMANDS.values() if admin or command.right != "admin")
    return Response("\n".join(f"/{c.name}: {c.about(call.message.language)}" for c in usable))


async def _start(call: CommandCall) -> Response:
    settings = call.bot.settings
    if settings.greeting:
        return Response(settings.greeting, as_written=True)
    hello = call.say("hello_named" if settings.name else "hello", name=settings.name)
    welcome = call.say("welcome" if settings.small_talk else "welcome_no_small_talk", hello=hello)
    return Response(f"{welcome}\n\n{(await _help(call)).text}")


COMMANDS: dict[str, Command] = {
    command.name: command
    for command in (
        Command("start", _start),
        Command("help", _help),
        Command("chat", None, argument="text"),
        Command("faq", teaching.faq, argument="search"),
        Command("retry", None),
        Command("reset", handlers.reset),
        Command("forget", handlers.forget, "anyone"),
        Command("privacy", handlers.privacy, "anyone"),
        Command("id", handlers.identify, "anyone"),
        Command("settings", handlers.settings, "manager", "change", handlers.setting_changes),
        Command("teach", teaching.teach, "admin", "text"),
        Command("unteach", teaching.unteach, "admin", "question", teaching.unteach_choices),
        Command("missed", teaching.missed, "admin"),
        Command("models", handlers.models, "admin"),
        Command("model", handlers.model, "admin", "name", handlers.pin_choices, slow=True),
        Command("default", handlers.default, "admin", "name", handlers.model_names, slow=True),
        Command("rollback", handlers.rollback, "admin", slow=True),
        Command("status", handlers.status, "admin"),
        Command("block", handlers.block, "admin", "who"),
        Command("unblock", handlers.unblock, "admin", "who", handlers.blocked),
    )
}
