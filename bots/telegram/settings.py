"""The BACKCHAT_TELEGRAM_* settings."""

import re
from typing import Annotated

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from bots.settings import ApiUrl, BotSettings, Token, url_like

_PROXY = url_like("http://127.0.0.1:7890 or socks5://127.0.0.1:1080", "http", "socks5", "socks5h")
_WEBHOOK = url_like("https://bot.example.org/telegram", "http", "https")


class TelegramSettings(BotSettings):
    telegram_token: Token = None
    telegram_api_url: ApiUrl = "https://api.telegram.org"
    telegram_proxy: Annotated[SecretStr | None, _PROXY] = None
    telegram_webhook_url: Annotated[str | None, _WEBHOOK] = None
    telegram_webhook_secret: SecretStr | None = None
    telegram_webhook_host: str = "127.0.0.1"
    telegram_webhook_port: int = Field(default=8080, ge=1, le=65535)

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
