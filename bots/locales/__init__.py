"""The bot's own messages, in English and Chinese."""

import tomllib
from functools import cache
from pathlib import Path

from engine.text.language import Language


@cache
def phrases(language: Language) -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text("utf-8"))


def say(language: Language, key: str, /, **values: object) -> str:
    return phrases(language)[key].format(**values)
