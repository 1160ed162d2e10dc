"""What the parts of one running bot share."""

from collections import deque

from bots.platform import Platform
from bots.settings import BotSettings
from bots.state.rooms import Rooms
from engine.queue.store.base import Store
from engine.queue.switch import Switchboard


class Bot:
    def __init__(
        self,
        platform: Platform,
        account: str,
        store: Store,
        switchboard: Switchboard,
        settings: BotSettings,
    ) -> None:
        self.platform, self.account = platform, account
        self.store, self.switchboard, self.settings = store, switchboard, settings
        self.rooms = Rooms(store, switchboard, settings)
        self.latencies: deque[float] = deque(maxlen=500)
        """Seconds from message to delivered answer, for the latest answers."""
