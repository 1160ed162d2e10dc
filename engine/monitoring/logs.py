"""Logging to standard error, with every secret blanked out."""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from engine.settings import Settings

_OURS = ("backchat", "bots", "engine", "training")


def redact(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    return text


class RedactingFormatter(logging.Formatter):
    """Works on the finished text, because libraries put tokens in URLs and in tracebacks."""

    layout = "%(asctime)s %(levelname)s %(message)s"

    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__(self.layout, "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record), self._secrets)


class JsonFormatter(RedactingFormatter):
    """One object a line. Secrets are blanked out first, because escaping would disguise them."""

    layout = "%(message)s"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(fields, ensure_ascii=False)


def logs_json() -> bool:
    return any(isinstance(h.formatter, JsonFormatter) for h in logging.getLogger().handlers)


def set_up_logging(settings: Settings, quiet: bool = False) -> None:
    handler = logging.StreamHandler()
    formatter = JsonFormatter if settings.log_format == "json" else RedactingFormatter
    handler.setFormatter(formatter(settings.secrets()))
    logging.captureWarnings(settings.log_format == "json")
    # Below warnings, the platforms' libraries log whole messages.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    level = "warning" if quiet and settings.log_level == "info" else settings.log_level
    for name in _OURS:
        logging.getLogger(name).setLevel(level.upper())
