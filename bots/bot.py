"""What the parts of one running bot share."""

from collections import deque

from bots.platform import Platform
from bots.rooms import Rooms
from engine.settings import Settings
from engine.store.base import Store
from engine.switch import Switchboard


class Bot:
    def __init__(
        self,
        platform: Platform,
        account: str,
        store: Store,
        switchboard: Switchboard,
        settings: Settings,
    ) -> None:
        self.platform, self.account = platform, account
        self.store, self.switchboard, self.settings = store, switchboard, settings
        self.rooms = Rooms(store, switchboard, settings)
        self.latencies: deque[float] = deque(maxlen=500)
        """Seconds from message to delivered answer, for the latest answers."""
