"""Failures that the person running backchat can mend."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

HOW_TO_GET_TORCH = (
    'in the checkout, run: pip install ".[train]" (on Linux without a GPU, add '
    "--extra-index-url https://download.pytorch.org/whl/cpu for the small CPU build)"
)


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
