"""The Discord adapter, on discord.py."""

from bots.registry import PlatformSpec

SPEC = PlatformSpec(
    "discord",
    libraries=("aiohttp", "discord"),
    metrics_port=9720,
    example_person="5678",
    example_room="123:456",
    memberships=("role", "server"),
    shorthands={r"<@!?([0-9]+)>": r"\1", r"<@&([0-9]+)>": r"role:\1"},  # mentions
)
