"""Telegram's part of `backchat doctor`. It changes nothing, so the bot may be running."""

from telegram.error import InvalidToken, TelegramError

from bots.locales import say
from bots.telegram.client import WRONG_TOKEN, open_configured, reason
from engine.errors import BackchatError
from engine.monitoring.diagnosis import PATIENCE_SECONDS, Diagnosis
from engine.settings import Settings


async def check(settings: Settings) -> Diagnosis:
    async with open_configured(settings, PATIENCE_SECONDS) as bot:
        try:
            me = await bot.get_me()
            webhook = await bot.get_webhook_info() if settings.telegram_webhook_url else None
        except InvalidToken:
            raise BackchatError(WRONG_TOKEN) from None
        except TelegramError as error:
            raise BackchatError(
                f"Cannot reach Telegram ({reason(error, bot.token)}); check the network, "
                "BACKCHAT_TELEGRAM_PROXY and BACKCHAT_TELEGRAM_API_URL"
            ) from None
    ours = webhook and webhook.url == settings.telegram_webhook_url
    if webhook and ours and webhook.pending_update_count and webhook.last_error_message:
        return Diagnosis(
            "warn",
            f"Telegram cannot reach the webhook ({webhook.last_error_message}); start the bot, "
            "and forward BACKCHAT_TELEGRAM_WEBHOOK_URL to its port",
        )
    if settings.trigger != "mention" and not me.can_read_all_group_messages:
        return Diagnosis("warn", say("en", "privacy_mode"))
    return Diagnosis("ok", f"The token is that of {me.link}")
