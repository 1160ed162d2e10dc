"""The BACKCHAT_DISCORD_* settings."""

from typing import Annotated

from pydantic import SecretStr

from bots.settings import ApiUrl, BotSettings, Token, url_like


class DiscordSettings(BotSettings):
    discord_token: Token = None
    discord_api_url: ApiUrl = "https://discord.com"
    discord_proxy: Annotated[SecretStr | None, url_like("http://127.0.0.1:7890", "http")] = None
    discord_message_content: bool = False

    @property
    def discord_needs_content(self) -> bool:
        return self.discord_message_content or self.trigger != "mention"
