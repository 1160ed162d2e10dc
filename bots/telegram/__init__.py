"""The Telegram adapter, on python-telegram-bot."""

from bots.registry import PlatformSpec

SPEC = PlatformSpec(
    "telegram",
    libraries=("aiohttp", "httpx", "telegram"),
    metrics_port=9710,
    example_person="1234",
    example_room="123:-456",
    shorthands={r"^-[0-9]+$": r"{bot}:\g<0>"},  # a negative id is a group's
)
