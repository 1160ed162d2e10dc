"""Settings, from the environment and `.env`. `.env.example` lists each of them."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qs, quote, unquote, urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from engine.env_file import read_env_file
from engine.errors import BackchatError, first_problem
from engine.model.config import DecodeOptions, Precision

PREFIX = "BACKCHAT_"
_GPU_BATCH_SIZE = 256
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Ids = Annotated[frozenset[str], NoDecode]
Trigger = Literal["mention", "all", "sometimes"]
Memory = Literal["shared", "member"]
_PERSON = re.compile(r"(telegram|discord):[0-9]+")
LISTABLE = re.compile(r"(telegram|discord):([0-9]+:)?-?[0-9]+|discord:(role|server):[0-9]+")
"""What an allow or block list can name: a person, a chat, a role or a server."""


class Settings(BaseSettings, DecodeOptions):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    home: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("backchat"))
    redis_password: SecretStr | None = None
    redis_url: SecretStr | None = None
    device: str = "auto"
    precision: Precision = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=0, le=65535)
    stuck_seconds: float = Field(default=60, ge=1)

    telegram_token: SecretStr | None = None
    telegram_api_url: str = "https://api.telegram.org"
    telegram_proxy: SecretStr | None = None
    telegram_webhook_url: str | None = None
    telegram_webhook_secret: SecretStr | None = None
    telegram_webhook_host: str = "127.0.0.1"
    telegram_webhook_port: int = Field(default=8080, ge=1, le=65535)
    discord_token: SecretStr | None = None
    discord_api_url: str = "https://discord.com"
    discord_proxy: SecretStr | None = None
    discord_message_content: bool = False
    pacing: bool = True

    admins: Ids = frozenset()
    allow: Ids = frozenset()
    block: Ids = frozenset()
    user_rate: int = Field(default=30, ge=0)
    chat_rate: int = Field(default=90, ge=0)

    trigger: Trigger = "mention"
    interject_chance: float = Field(default=0.05, ge=0, le=1)
    memory: Memory = "shared"
    burst_seconds: float = Field(default=1, ge=0, le=10)
    silence_hours: float = Field(default=6, gt=0)

    answers: UserPath | None = None
    blocklist: UserPath | None = None

    history_exchanges: int = Field(default=20, ge=1, le=1000)
    history_days: float = Field(default=7, gt=0, le=3650)
    batch_size: int = Field(default=32, ge=1, le=1024)
    chat_queue: int = Field(default=20, ge=1, le=1000)
    bot_queue: int = Field(default=10_000, ge=1)
    deadline_seconds: float = Field(default=3600, gt=0)
    takeover_seconds: float = Field(default=15, ge=1, le=3600)

    @field_validator(
        "device",
        "precision",
        "log_level",
        "log_format",
        "decode",
        "trigger",
        "memory",
        mode="before",
    )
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
        wanted = "a numeric id such as telegram:1234 or discord:5678 (send /id to the bot)"
        return _parse_ids(value, _PERSON, wanted)

    @field_validator("allow", "block", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        wanted = "a person or a chat as /id shows them, discord:role:1234 or discord:server:1234"
        return _parse_ids(value, LISTABLE, wanted)

    @field_validator("telegram_proxy", "discord_proxy")
    @classmethod
    def _check_proxy(cls, value: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        socks = ("socks5", "socks5h") if info.field_name == "telegram_proxy" else ()
        if value and not _is_url(value.get_secret_value(), ("http", *socks)):
            other = " or socks5://127.0.0.1:1080" if socks else ""
            raise ValueError(f"use an address such as http://127.0.0.1:7890{other}")
        return value

    @field_validator("telegram_webhook_url")
    @classmethod
    def _check_webhook_url(cls, value: str | None) -> str | None:
        if value and not _is_url(value, ("http", "https")):
            raise ValueError("use an address such as https://bot.example.org/telegram")
        return value

    @field_validator("telegram_webhook_secret")
    @classmethod
    def _check_secret(cls, value: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        secret = value.get_secret_value() if value else ""
        needed = secret or info.data.get("telegram_webhook_url")
        if needed and not re.fullmatch(r"[\w-]{16,256}", secret, re.ASCII):
            raise ValueError(
                "a webhook needs a secret of 16 to 256 letters, digits, '-' or '_'; "
                "make one with `openssl rand -hex 32`"
            )
        return value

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
    def _check_redis_url(cls, value: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if value and not _is_url(value.get_secret_value(), ("redis", "rediss", "unix")):
            raise ValueError(
                "use an address such as redis://:password@127.0.0.1:6379/0, "
                "with any / ? # in the password percent-encoded, or in BACKCHAT_REDIS_PASSWORD"
            )
        if value and (password := reveal(info.data.get("redis_password"))):
            return SecretStr(_with_password(value.get_secret_value(), password))
        return value

    @property
    def options(self) -> DecodeOptions:
        return DecodeOptions(**{name: getattr(self, name) for name in DecodeOptions.model_fields})

    @property
    def models(self) -> Path:
        """Checked here, because its checkpoints would otherwise seem to be missing or damaged."""
        folder = self.home / "models"
        try:
            os.scandir(folder).close()
        except PermissionError:
            raise BackchatError(
                f"This user may not read {folder}; run every worker and trainer as its owner, "
                "with the same numeric id on each host"
            ) from None
        except OSError:
            pass  # the first checkpoint makes it
        return folder

    def batch_size_on(self, device_type: str) -> int:
        """Unless one was chosen, a GPU's is larger: there a batch's time hardly grows with it."""
        chosen = "batch_size" in self.model_fields_set
        return _GPU_BATCH_SIZE if device_type == "cuda" and not chosen else self.batch_size

    def secrets(self) -> list[str]:
        """Texts that must never be shown or logged."""
        tokens = (self.telegram_token, self.discord_token, self.telegram_webhook_secret)
        found = [token.get_secret_value() for token in tokens if token]
        for address in filter(None, (self.redis_url, self.telegram_proxy, self.discord_proxy)):
            url = urlsplit(address.get_secret_value())
            password = url.password or ""
            found += [address.get_secret_value(), password, unquote(password)]
            found += parse_qs(url.query).get("password", [])
        return [secret for secret in found if secret]


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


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


def _is_url(value: str, schemes: tuple[str, ...]) -> bool:
    try:
        url = urlsplit(value)
        located = url.path if url.scheme == "unix" else url.hostname and url.port != 0
    except ValueError:
        return False
    return url.scheme in schemes and bool(located)


def _with_password(address: str, password: str) -> str:
    url = urlsplit(address)
    if url.password or "password" in parse_qs(url.query):
        raise ValueError("it holds a password, and BACKCHAT_REDIS_PASSWORD is set; keep only one")
    login = f"{url.username or ''}:{quote(password, safe='')}"
    return f"{url.scheme}://{login}@{url.netloc.rpartition('@')[2]}{url.path}?{url.query}"


def load_settings(env_file: Path = Path(".env")) -> Settings:
    saved = read_env_file(env_file, PREFIX, Settings.model_fields) if env_file.is_file() else {}
    try:
        return Settings(**saved)  # type: ignore[arg-type]
    except ValidationError as error:
        field, reason = first_problem(error)
        raise BackchatError(f"Correct {PREFIX}{field.upper()}: {reason}") from None
