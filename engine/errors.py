"""Failures that the person running backchat can mend."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_CPU_TORCH = "--extra-index-url https://download.pytorch.org/whl/cpu"


class BackchatError(Exception):
    """Shown as one line, without a traceback: say what is wrong and what to do, and no secret."""


class CheckpointError(BackchatError):
    """A checkpoint is unknown, damaged or cannot be used as asked."""

    def __init__(self, text: str, cause: str = "other", **values: str) -> None:
        """A chat translates it from the `cause` and `values`; see bots/locales/reasons.zh.toml."""
        super().__init__(text)
        self.cause, self.values = cause, values


def first_problem(error: "ValidationError") -> tuple[str, str]:
    """The place and the reason of a validation error, without the input, which may be secret."""
    problem = error.errors(include_input=False)[0]
    return ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")


def how_to_install(extra: str) -> str:
    """The one command that adds an extra to this very environment."""
    in_place = "-e " if Path(__file__).parent.with_name("pyproject.toml").exists() else ""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    command = f'{python} -m pip install -c constraints.txt {in_place}".[{extra}]"'
    if extra in ("train", "vectors") and sys.platform == "linux":
        command += f" (with no GPU, add {_CPU_TORCH} for torch's small CPU build)"
    return f"in the checkout, run: {command}"
