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

    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record), self._secrets)


class JsonFormatter(logging.Formatter):
    """One object a line. Secrets are blanked out first, because escaping would disguise them."""

    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__("%(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(super().format(record), self._secrets),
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
