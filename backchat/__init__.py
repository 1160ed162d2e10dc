"""A chat bot that you train and run yourself, in English and Chinese.

from backchat import Bot
print(Bot().reply("Hello!"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

from engine.errors import BackchatError

if TYPE_CHECKING:
    from backchat.bot import Bot, Conversation, Reply
else:

    def __getattr__(name: str) -> object:
        """On first use, because every command imports this package and few need a model."""
        if name not in __all__:
            raise AttributeError(f"module 'backchat' has no attribute {name!r}")
        return getattr(import_module("backchat.bot"), name)


__all__ = ["BackchatError", "Bot", "Conversation", "Reply"]
