"""Settings, from the environment and `.env`. `.env.example` lists each of them."""

import difflib
import io
import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

import platformdirs
from dotenv.parser import parse_stream
from pydantic import AfterValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from engine.decoding.options import Options
from engine.errors import BackchatError, first_problem
from engine.text.files import read_text

PREFIX = "BACKCHAT_"
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class Settings(BaseSettings, Options):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    home: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("backchat"))
    redis_url: SecretStr | None = None
    device: str = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    telegram_token: SecretStr | None = None
    telegram_api_url: str = "https://api.telegram.org"
    discord_token: SecretStr | None = None
    discord_api_url: str = "https://discord.com"
    admins: Annotated[frozenset[str], NoDecode] = frozenset()
    pacing: bool = True

    answers: UserPath | None = None
    blocklist: UserPath | None = None

    history_exchanges: int = Field(default=20, ge=1, le=1000)
    history_days: float = Field(default=7, gt=0, le=3650)
    batch_size: int = Field(default=32, ge=1, le=1024)
    chat_queue: int = Field(default=20, ge=1, le=1000)
    bot_queue: int = Field(default=10_000, ge=1)
    deadline_seconds: float = Field(default=3600, gt=0)
    takeover_seconds: float = Field(default=15, ge=1, le=3600)

    @field_validator("device", "log_level", "decode", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("device")
    @classmethod
    def _check_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
            raise ValueError("use auto, cpu, cuda or cuda:N")
        return value

    @field_validator("admins", mode="before")
    @classmethod
    def _split_admins(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        entries = re.findall(r"[^\s,;，；]+", re.sub(r"\s*[:：]\s*", ":", value.lower()))
        for number, entry in enumerate(entries, 1):
            if not re.fullmatch(r"(telegram|discord):[0-9]+", entry):
                raise ValueError(
                    f"entry {number} is not a numeric id such as telegram:1234 or discord:5678 "
                    "(send /id to the bot)"
                )
        return frozenset(entries)

    @field_validator("telegram_token", "discord_token")
    @classmethod
    def _check_token(cls, value: SecretStr | None) -> SecretStr | None:
        token = value.get_secret_value().strip() if value else ""
        if token and not re.fullmatch(r"[\w.:-]+", token, re.ASCII):
            raise ValueError("it holds characters that no token has; paste the token alone")
        return SecretStr(token) if token else None

    @field_validator("telegram_api_url", "discord_api_url")
    @classmethod
    def _check_api_url(cls, value: str) -> str:
        if not _is_url(value, ("http", "https")):
            raise ValueError("use an address such as http://127.0.0.1:8081")
        return value.rstrip("/")

    @field_validator("redis_url")
    @classmethod
    def _check_redis_url(cls, value: SecretStr | None) -> SecretStr | None:
        if value and not _is_url(value.get_secret_value(), ("redis", "rediss", "unix")):
            raise ValueError(
                "use an address such as redis://:password@127.0.0.1:6379/0, "
                "with any / ? # in the password percent-encoded"
            )
        return value

    @property
    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.model_fields})

    @property
    def models(self) -> Path:
        return self.home / "models"

    def secrets(self) -> list[str]:
        """Texts that must never be shown or logged."""
        found = [t.get_secret_value() for t in (self.telegram_token, self.discord_token) if t]
        if self.redis_url:
            url = self.redis_url.get_secret_value()
            password = urlsplit(url).password or ""
            found += [url, password, unquote(password)]
        return [secret for secret in found if secret]


def _is_url(value: str, schemes: tuple[str, ...]) -> bool:
    try:
        url = urlsplit(value)
        located = url.path if url.scheme == "unix" else url.hostname and url.port != 0
    except ValueError:
        return False
    return url.scheme in schemes and bool(located)


def _read_env_file(path: Path) -> dict[str, str]:
    """Its settings, less those that the environment overrides. No error quotes a line."""
    overridden = {name.upper() for name, value in os.environ.items() if value}
    known = [PREFIX + field.upper() for field in Settings.model_fields]
    found = {}
    for line in parse_stream(io.StringIO(read_text(path), newline=None)):
        text = line.original.string
        number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        name = (line.key or "").upper()
        if line.error:
            raise BackchatError(
                f"{path}, line {number}: write it as NAME=value, or start it with #"
            )
        if name.startswith(PREFIX) and (name not in known or line.value is None):
            close = difflib.get_close_matches(name[: max(map(len, known))], known, 1, 0)[0]
            raise BackchatError(
                f"{path}, line {number}: no such setting; did you mean {close}=...?"
            )
        if name in known and line.value and name not in overridden:
            found[name.removeprefix(PREFIX).lower()] = line.value
    return found


def load_settings(env_file: Path = Path(".env")) -> Settings:
    saved = _read_env_file(env_file) if env_file.is_file() else {}
    try:
        return Settings(**saved)  # type: ignore[arg-type]
    except ValidationError as error:
        field, reason = first_problem(error)
        raise BackchatError(f"Correct {PREFIX}{field.upper()}: {reason}") from None
