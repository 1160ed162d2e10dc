"""Discord's part of `backchat doctor`. It starts no session, so the bot may be running."""

from bots.discord.client import FAULTS, NO_INTENT, describe, needs_content, try_to_log_in
from engine.errors import BackchatError
from engine.monitoring.diagnosis import PATIENCE_SECONDS, Diagnosis
from engine.settings import Settings


async def check(settings: Settings) -> Diagnosis:
    try:
        client = await try_to_log_in(settings, PATIENCE_SECONDS)
    except FAULTS as error:
        raise BackchatError(
            f"Cannot reach Discord ({describe(error)}); check the network, "
            "BACKCHAT_DISCORD_PROXY and BACKCHAT_DISCORD_API_URL"
        ) from None
    async with client:
        flags = client.application_flags
        granted = flags.gateway_message_content or flags.gateway_message_content_limited
        if needs_content(settings) and not granted:
            raise BackchatError(NO_INTENT)
        return Diagnosis(
            "ok", f"The token is that of {client.user}; invite it with {client.invite}"
        )
