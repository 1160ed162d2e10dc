"""Settings, from the environment and `.env`. `.env.example` lists each of them."""

import difflib
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar
from urllib.parse import SplitResult, parse_qs, quote, unquote, urlsplit

import platformdirs
from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from engine.errors import BackchatError, first_problem
from engine.model.config import DecodeOptions, Precision
from engine.text.files import read_text

PREFIX = "BACKCHAT_"
MAX_CHARACTERS = 4096
"""A longer message keeps its end; no model reads more than that."""
_MOST_TURNS = 201
SENTINEL = "+sentinel"
_REDIS_SCHEMES = ("redis", "rediss", "unix", f"redis{SENTINEL}", f"rediss{SENTINEL}")
_GPU_BATCH_SIZE = 256
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
S = TypeVar("S", bound="Settings")


def readable_end(turns: Sequence[str]) -> list[str]:
    """As in a chat. A model reads far less, but tokenising the rest would take seconds."""
    # A string may hold half of a surrogate pair, which no tokenizer takes.
    return [t[-MAX_CHARACTERS:].encode(errors="replace").decode() for t in turns[-_MOST_TURNS:]]


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class Settings(BaseSettings, DecodeOptions):
    """The engine's settings. The bots and each platform add theirs in subclasses."""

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

    burst_seconds: float = Field(default=1, ge=0, le=10)
    silence_hours: float = Field(default=6, gt=0)

    answers: UserPath | None = None
    blocklist: UserPath | None = None
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=64)] = ""
    unsure: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    small_talk: bool = True

    history_exchanges: int = Field(default=20, ge=1, le=1000)
    history_days: float = Field(default=7, gt=0, le=3650)
    batch_size: int = Field(default=32, ge=1, le=1024)
    chat_queue: int = Field(default=100, ge=1, le=1000)
    bot_queue: int = Field(default=10_000, ge=1)
    deadline_seconds: float = Field(default=3600, gt=0)
    takeover_seconds: float = Field(default=15, ge=1, le=3600)

    _ignore_case = field_validator(
        "device", "precision", "log_level", "log_format", "decode", mode="before"
    )(lower_case)

    @field_validator("device")
    @classmethod
    def _check_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
            raise ValueError("use auto, cpu, cuda or cuda:N")
        return value

    @field_validator("redis_url")
    @classmethod
    def _check_redis_url(cls, value: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if value and not is_url(value.get_secret_value(), _REDIS_SCHEMES):
            raise ValueError(
                "use an address such as redis://:password@127.0.0.1:6379/0 "
                "or redis+sentinel://:password@host1:26379,host2:26379/mymaster/0, "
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
        """Texts that must never be shown or logged: each SecretStr, and any password in it."""
        found = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        for url in [urlsplit(text) for text in found if is_url(text)]:
            found += [url.password or "", unquote(url.password or "")]
            query = parse_qs(url.query)
            found += [*query.get("password", ()), *query.get("sentinel_password", ())]
        return sorted(filter(None, found), key=len, reverse=True)  # one may contain another


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def hosts_of(url: SplitResult) -> list[SplitResult]:
    """An address of Sentinels lists several, with commas between them."""
    if not url.scheme.endswith(SENTINEL):
        return [url]
    return [urlsplit(f"//{host}") for host in url.netloc.rpartition("@")[2].split(",")]


def is_url(value: str, schemes: tuple[str, ...] | None = None) -> bool:
    try:
        url = urlsplit(value)
        located = url.scheme == "unix" or all(h.hostname and h.port != 0 for h in hosts_of(url))
        if url.scheme == "unix" or url.scheme.endswith(SENTINEL):
            located = located and bool(url.path.strip("/"))  # the socket, or the master's name
    except ValueError:
        return False
    return (schemes is None or url.scheme in schemes) and located


def _with_password(address: str, password: str) -> str:
    url = urlsplit(address)
    if url.password or "password" in parse_qs(url.query):
        raise ValueError("it holds a password, and BACKCHAT_REDIS_PASSWORD is set; keep only one")
    login = f"{url.username or ''}:{quote(password, safe='')}"
    return f"{url.scheme}://{login}@{url.netloc.rpartition('@')[2]}{url.path}?{url.query}"


def _read_env_file(path: Path, fields: Iterable[str]) -> dict[str, str]:
    """Its settings, less those that the environment overrides. No error quotes a line."""
    overridden = {name.upper() for name, value in os.environ.items() if value}
    known = [PREFIX + field.upper() for field in fields]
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


def read_settings(
    kind: type[S], env_file: Path = Path(".env"), given: Mapping[str, object] | None = None
) -> S:
    """`kind` has to hold every setting, because an unknown name in the file is an error."""
    saved = _read_env_file(env_file, kind.model_fields) if env_file.is_file() else {}
    try:
        return kind(**{**saved, **(given or {})})  # type: ignore[arg-type]
    except ValidationError as error:
        field, reason = first_problem(error)
        raise BackchatError(f"Correct {PREFIX}{field.upper()}: {reason}") from None
