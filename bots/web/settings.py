"""The HTTP server's settings."""

import re
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from bots.settings import BotSettings


def host_in(address: str) -> str:
    """Of `name`, `name:port`, `[::1]:port` or a URL, in lower case. Empty if there is none."""
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class WebSettings(BotSettings):
    http_port: int | None = Field(default=None, ge=0, le=65535)
    http_host: str = "127.0.0.1"
    http_token: SecretStr | None = None
    http_names: Annotated[frozenset[str], NoDecode] = frozenset()

    @field_validator("http_host")
    @classmethod
    def _check_host(cls, value: str) -> str:
        host = value.strip().strip("[]").lower()
        if host.count(":") == 1 or not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError("give only an address, such as 127.0.0.1 or 0.0.0.0, with no port")
        return host

    @field_validator("http_token")
    @classmethod
    def _check_token(cls, value: SecretStr | None) -> SecretStr | None:
        token = value.get_secret_value().strip() if value else ""
        if not re.fullmatch(r"[!-~]*", token):
            raise ValueError("use only ASCII letters, digits and punctuation, with no spaces")
        return SecretStr(token) if token else None

    @field_validator("http_names", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        names = frozenset(map(host_in, re.findall(r"[^\s,;，；]+", value)))
        if not all(re.fullmatch(r"[\w.:-]+", name) for name in names):
            raise ValueError("list whole host names, such as chat.example.org,192.168.1.20")
        return names
