"""What a check of `backchat doctor` is."""

from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from engine.settings import Settings

PATIENCE_SECONDS = 10.0


class Diagnosis(NamedTuple):
    grade: Literal["ok", "skip", "warn", "FAIL"]
    text: str


Check = Callable[[Settings], Awaitable[Diagnosis]]
"""It fails by raising BackchatError."""
