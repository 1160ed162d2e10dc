"""The `--minutes` option."""

import math
from typing import Annotated

from typer import Option

from engine.errors import BackchatError

Minutes = Annotated[float | None, Option(help="Fit the whole run into this time.")]


def seconds_allowed(minutes: float | None) -> float:
    if minutes is not None and not minutes > 0:
        raise BackchatError("--minutes must be more than 0")
    return 60 * (minutes or math.inf)
