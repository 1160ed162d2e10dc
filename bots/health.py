"""Whether a bot is receiving, for /status and for anything else in its process that asks."""

import time
from typing import NamedTuple


class Trouble(NamedTuple):
    reason: str
    at: float


class Health:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        """The parts that are down now, such as the poll or a shard, and why."""
        self.last_trouble: Trouble | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    def expect(self, part: str) -> None:
        """The part is not up yet, which is no trouble."""
        self.problems[part] = "connecting"

    def down(self, part: str, reason: str) -> None:
        self.problems[part] = reason
        self.last_trouble = Trouble(f"{part}: {reason}", time.time())

    def up(self, part: str) -> None:
        self.problems.pop(part, None)
