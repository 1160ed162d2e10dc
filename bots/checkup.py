"""The platforms' checks for `backchat doctor`. A library loads only where its token is set."""

from engine.monitoring.diagnosis import Check, Diagnosis
from engine.settings import Settings


async def _telegram(settings: Settings) -> Diagnosis:
    if not settings.telegram_token:
        return Diagnosis("skip", "BACKCHAT_TELEGRAM_TOKEN is not set; see docs/telegram.md")
    from bots.telegram.checkup import check

    return await check(settings)


async def _discord(settings: Settings) -> Diagnosis:
    if not settings.discord_token:
        return Diagnosis("skip", "BACKCHAT_DISCORD_TOKEN is not set; see docs/discord.md")
    from bots.discord.checkup import check

    return await check(settings)


CHECKS: dict[str, Check] = {"telegram": _telegram, "discord": _discord}
