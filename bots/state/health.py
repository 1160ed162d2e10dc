"""Whether a bot is receiving, for /status and for anything else in its process that asks."""

import time
from typing import NamedTuple

from engine.monitoring.state import State


class Trouble(NamedTuple):
    reason: str
    at: float


class Health:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        """The parts that are down now, such as the poll or a shard, and why."""
        self.last_trouble: Trouble | None = None
        self.stage: State = "starting"

    @property
    def ok(self) -> bool:
        return not self.problems

    def state(self) -> State:
        # A proxy may route only to what is ready, so an unreached webhook has to count as that.
        is_down = self.problems.keys() - {"webhook"}
        return "disconnected" if self.stage == "serving" and is_down else self.stage

    def expect(self, part: str) -> None:
        """The part is not up yet, which is no trouble."""
        self.problems[part] = "connecting"

    def down(self, part: str, reason: str) -> None:
        self.problems[part] = reason
        self.last_trouble = Trouble(f"{part}: {reason}", time.time())

    def up(self, part: str) -> None:
        self.problems.pop(part, None)
