"""Logging to standard error, with every secret blanked out."""

import logging
from collections.abc import Sequence

from engine.settings import Settings

_OURS = ("backchat", "bots", "engine", "training")


def redact(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    return text


class RedactingFormatter(logging.Formatter):
    """Works on the finished text, because libraries put tokens in URLs and in tracebacks."""

    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record), self._secrets)


def set_up_logging(settings: Settings, quiet: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter(settings.secrets()))
    # Below warnings, the platforms' libraries log whole messages.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    level = "warning" if quiet and settings.log_level == "info" else settings.log_level
    for name in _OURS:
        logging.getLogger(name).setLevel(level.upper())
