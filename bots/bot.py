"""What the parts of one running bot share."""

from collections import deque

from bots.platform import Platform
from bots.rooms import Rooms
from engine.monitoring.metrics import DELIVERY_LATENCY
from engine.settings import Settings
from engine.store.base import Store
from engine.switch import Switchboard


class Latencies(deque[float]):
    """Seconds from message to delivered answer: the latest for /status, and all for the metrics."""

    def __init__(self, platform: str) -> None:
        super().__init__(maxlen=500)
        self._histogram = DELIVERY_LATENCY.labels(platform)

    def append(self, seconds: float) -> None:
        super().append(seconds)
        self._histogram.observe(seconds)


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
        self.latencies = Latencies(account.partition(":")[0])
