"""The settings that hold for every platform, and the field types for a platform's own."""

import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    field_validator,
)
from pydantic_settings import NoDecode

from bots.registry import platforms
from engine.settings import MAX_CHARACTERS, Settings, is_url, lower_case

Ids = Annotated[frozenset[str], NoDecode]
Trigger = Literal["mention", "questions", "all", "sometimes"]
MemoryScope = Literal["shared", "member"]
_ANY_PLATFORM = f"(?:{'|'.join(platforms())})"
_MEMBERSHIPS = [f"{p.name}:{kind}" for p in platforms().values() for kind in p.memberships]
_PERSON = re.compile(rf"{_ANY_PLATFORM}:[0-9]+")
LISTABLE = re.compile(
    "|".join([rf"{_ANY_PLATFORM}:([0-9]+:)?-?[0-9]+", *(f"{m}:[0-9]+" for m in _MEMBERSHIPS)])
)
"""What an allow or block list can name: a person, a chat, or a membership such as a role."""


def split_ids(text: str) -> list[str]:
    return re.findall(r"[^\s,;，；]+", re.sub(r"\s*[:：]\s*", ":", text.lower()))


def _parse_ids(value: object, form: re.Pattern[str], wanted: str) -> object:
    if not isinstance(value, str):
        return value
    entries = split_ids(value)
    for number, entry in enumerate(entries, 1):
        if not form.fullmatch(entry):
            raise ValueError(f"entry {number} is not {wanted}")
    return frozenset(entries)


def _check_token(value: SecretStr | None) -> SecretStr | None:
    token = value.get_secret_value().strip() if value else ""
    if token and not re.fullmatch(r"[\w.:-]+", token, re.ASCII):
        raise ValueError("it holds characters that no token has; paste the token alone")
    return SecretStr(token) if token else None


def url_like(example: str, *schemes: str) -> AfterValidator:
    def check(value: str | SecretStr | None) -> object:
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if text and not is_url(text, schemes):
            raise ValueError(f"use an address such as {example}")
        return value

    return AfterValidator(check)


Token = Annotated[SecretStr | None, AfterValidator(_check_token)]
_NO_LAST_SLASH = AfterValidator(lambda url: url.rstrip("/"))
ApiUrl = Annotated[str, url_like("http://127.0.0.1:8081", "http", "https"), _NO_LAST_SLASH]


class BotSettings(Settings):
    pacing: bool = True
    greeting: Annotated[
        str, StringConstraints(strip_whitespace=True, max_length=MAX_CHARACTERS)
    ] = ""
    admins: Ids = frozenset()
    allow: Ids = frozenset()
    block: Ids = frozenset()
    user_rate: int = Field(default=30, ge=0)
    chat_rate: int | None = Field(default=None, ge=0)
    trigger: Annotated[Trigger, BeforeValidator(lower_case)] = "mention"
    interject_chance: float = Field(default=0.05, ge=0, le=1)
    memory: Annotated[MemoryScope, BeforeValidator(lower_case)] = "shared"

    @field_validator("admins", mode="before")
    @classmethod
    def _split_admins(cls, value: object) -> object:
        examples = " or ".join(f"{p.name}:{p.example_person}" for p in platforms().values())
        return _parse_ids(value, _PERSON, f"a numeric id such as {examples} (send /id to the bot)")

    @field_validator("allow", "block", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        others = " or ".join(f"{membership}:1234" for membership in _MEMBERSHIPS)
        return _parse_ids(value, LISTABLE, f"a person or a chat as /id shows them, {others}")
