"""The list of platforms. `backchat --help` reads it, so it imports nothing heavy.

A platform is a folder under `bots/` with three modules, and its name in `NAMES`:

- `__init__.py` holds `SPEC`, a `PlatformSpec`;
- `settings.py` holds `NameSettings`, a `BotSettings` with `name_token` and its other settings, of
  which each `SecretStr` is blanked out of the logs;
- `adapter.py` holds `Name`, a `Platform`. The platform's libraries load only through this one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

NAMES = ("telegram", "discord")


@dataclass(frozen=True)
class PlatformSpec:
    name: str
    """Of its folder, its command, its settings' prefix and the first part of its chats' keys."""
    libraries: tuple[str, ...]
    """The modules that it needs from the `bots` extra."""
    metrics_port: int
    """The first port that its own process tries."""
    example_person: str
    """An id for error messages to show, as is `example_room`."""
    example_room: str
    memberships: tuple[str, ...] = ()
    """What else the allow and block lists can name, as `NAME:KIND:ID`."""
    shorthands: Mapping[str, str] = field(default_factory=dict)
    """Patterns that /block takes, each with the entry that it means. `{bot}` is the bot's id."""

    @property
    def token_variable(self) -> str:
        return f"BACKCHAT_{self.name.upper()}_TOKEN"

    def has_token(self, settings: object) -> bool:
        return getattr(settings, f"{self.name}_token") is not None

    def settings_class(self) -> Any:
        module = import_module(f"bots.{self.name}.settings")
        return getattr(module, f"{self.name.title()}Settings")

    def adapter_class(self) -> Any:
        return getattr(import_module(f"bots.{self.name}.adapter"), self.name.title())


@cache
def platforms() -> dict[str, PlatformSpec]:
    return {name: import_module(f"bots.{name}").SPEC for name in NAMES}
