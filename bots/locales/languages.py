"""Which language the bot's own messages use with each person."""

from cachetools import LRUCache

from bots.inbound.limits import REMEMBERED
from bots.platform import Incoming
from engine.text.language import Language, language_of


class Languages:
    def __init__(self) -> None:
        self._last_written: LRUCache[str, Language] = LRUCache(REMEMBERED)

    def of(self, incoming: Incoming) -> Language:
        if incoming.command in (None, "chat") and (written := language_of(incoming.text)):
            self._last_written[incoming.author] = written
            return written
        # An app in English says little, since many who write Chinese leave it so.
        return "zh" if incoming.language == "zh" else self._last_written.get(incoming.author, "en")
