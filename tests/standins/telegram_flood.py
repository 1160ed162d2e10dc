"""Telegram's published limits on sending."""

import math
from collections import defaultdict

from tests.standins.telegram_server import too_many_requests


class FloodControl:
    def __init__(self):
        self._times = defaultdict(list)

    def admit(self, chat_id, now):
        limits = [("all", 30, 1), (chat_id, 1, 1)] + [(chat_id, 20, 60)] * (chat_id < 0)
        for key, count, seconds in limits:
            times = self._times[key]
            if len(times) >= count and (wait := times[-count] + seconds - now) > 0:
                raise too_many_requests(math.ceil(wait))
        self._times["all"].append(now)
        self._times[chat_id].append(now)
