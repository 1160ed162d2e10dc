"""Every setting in one class: the engine's, the bots' and each platform's."""

from bots.registry import platforms
from bots.settings import BotSettings
from engine.settings import read_settings

AllSettings: type[BotSettings] = type(
    "AllSettings", tuple(spec.settings_class() for spec in platforms().values()), {}
)


def load_settings() -> BotSettings:
    return read_settings(AllSettings)
