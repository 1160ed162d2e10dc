"""What a command's handler is given, and what it gives back."""

from dataclasses import dataclass, field

from bots.locales import say
from bots.state.bot import Bot
from engine.queue.messages import Message


@dataclass(frozen=True)
class Response:
    text: str
    buttons: dict[str, str] = field(default_factory=dict)
    """Labels, and the command that each stands for."""


@dataclass(frozen=True)
class CommandCall:
    bot: Bot
    message: Message
    """Its text is the command's argument."""

    def say(self, key: str, **values: object) -> str:
        return say(self.message.language, key, **values)

    def respond(self, key: str, **values: object) -> Response:
        return Response(self.say(key, **values))
