"""A platform is a folder and one name in the registry, and the engine knows none."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bots.registry import NAMES

ROOT = Path(__file__).parents[2]
PIGEON = {
    "__init__.py": """
from bots.registry import PlatformSpec
SPEC = PlatformSpec("pigeon", ("loft",), 9740, "7", "1:2", memberships=("flock",))
""",
    "settings.py": """
from bots.settings import BotSettings, Token
class PigeonSettings(BotSettings):
    pigeon_token: Token = None
""",
    "adapter.py": """
from bots.console import Console
from bots.platform import Diagnosis
class Pigeon(Console):
    def __init__(self, settings):
        self.token = settings.pigeon_token.get_secret_value()
        if self.token == "bare":
            import loft
    async def check(self):
        return Diagnosis("ok", f"Flown with {self.token}")
""",
}


@pytest.fixture
def with_pigeon():
    """Runs the command, without torch, after adding a third platform."""
    Path("more/pigeon").mkdir(parents=True)
    for name, source in PIGEON.items():
        Path("more/pigeon", name).write_text(source)
    code = (
        "import sys, bots.registry; sys.modules['torch'] = None; bots.__path__.append('more'); "
        "bots.registry.NAMES += ('pigeon',); from backchat.cli import main; main()"
    )

    def run(command, env_file=""):
        Path(".env").write_text(env_file)
        result = subprocess.run([sys.executable, "-c", code, command], capture_output=True)
        return (result.stdout + result.stderr).decode()

    return run


def test_a_new_platform_has_a_command_and_names_its_extra(with_pigeon):
    assert "Run only the Pigeon bot" in with_pigeon("--help")
    assert '".[bots]"' in with_pigeon("pigeon", "BACKCHAT_PIGEON_TOKEN=bare")


def test_a_new_platform_has_settings_ids_and_a_check_that_hides_its_token(with_pigeon):
    ids = "BACKCHAT_ADMINS=pigeon:7\nBACKCHAT_BLOCK=pigeon:flock:3\n"
    report = with_pigeon("doctor", f"{ids}BACKCHAT_PIGEON_TOKEN=hush")
    assert "ok   settings" in report
    assert "ok   pigeon     Flown with [secret]" in report


@pytest.mark.parametrize("package", ["engine", "backchat"])
def test_no_platform_is_named_outside_bots(package):
    sources = [p for p in (ROOT / package).rglob("*") if p.suffix in (".py", ".lua", ".sql")]
    assert sources
    assert [p for p in sources if re.search("|".join(NAMES), p.read_text("utf-8"), re.I)] == []
