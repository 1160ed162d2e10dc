"""The bot's own messages, in English and Chinese."""

import tomllib
from functools import cache
from pathlib import Path

from engine.errors import CheckpointError
from engine.text.language import Language


@cache
def phrases(file: str) -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name(f"{file}.toml").read_text("utf-8"))


def say(language: Language, key: str, /, **values: object) -> str:
    return phrases(language)[key].format(**values)


def reason_for(language: Language, error: CheckpointError) -> str:
    if language == "en":
        return str(error)
    reasons = phrases(f"reasons.{language}")
    return reasons.get(error.cause, reasons["other"]).format(**error.values)
