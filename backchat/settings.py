"""Every setting in one class: the engine's, the bots', the HTTP server's and each platform's."""

from bots.registry import platforms
from bots.web.settings import WebSettings
from engine.settings import read_settings

AllSettings: type[WebSettings] = type(
    "AllSettings", (*(spec.settings_class() for spec in platforms().values()), WebSettings), {}
)


def load_settings() -> WebSettings:
    return read_settings(AllSettings)
