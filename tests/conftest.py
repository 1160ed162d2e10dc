import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from backchat.settings import AllSettings
from engine.backends.hardware import avoid_triton
from engine.checkpoints.catalog import Catalog
from engine.queue.store import open_store
from tests.support.redis_sentinel import RedisSentinel
from tests.support.redis_server import RedisServer

GUARD = Path(__file__).parent / "support" / "guard"
sys.path.append(str(GUARD))
import loopback_guard  # noqa: E402, F401

# Tests see nothing of the developer's own set-up, and the processes that they start are guarded.
for name in list(os.environ):
    if name.upper().startswith("BACKCHAT_") or name.upper().endswith("_PROXY"):
        del os.environ[name]
os.environ["PYTHONPATH"] = os.pathsep.join([str(GUARD), str(Path(__file__).parent.parent)])
os.environ["OMP_NUM_THREADS"] = "1"
avoid_triton()

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip fails, except where the machine lacks a GPU or the platforms' descriptions."""
    report = yield
    excused = item.get_closest_marker("cuda") or item.get_closest_marker("specs")
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own working folder, with no `.env`, and its own BACKCHAT_HOME."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BACKCHAT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def redis_sentinel(tmp_path_factory):
    with RedisSentinel(tmp_path_factory.mktemp("sentinel")) as servers:
        yield servers


@pytest.fixture
def settings(home):
    return AllSettings(pacing=False)


@pytest.fixture
async def store(settings):
    async with open_store(settings) as opened:
        yield opened


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A models folder with one really trained toy model for each voice."""
    from tests.support import toy

    folder = tmp_path_factory.mktemp("toy")
    for name, voice in toy.VOICES.items():
        toy.train(folder, name, toy.dialogues(voice))
    return folder / "models"


@pytest.fixture
def catalog(home, trained):
    """The test's own copy of the toy models, in its BACKCHAT_HOME."""
    return Catalog(shutil.copytree(trained, home / "models"))


@pytest.fixture(scope="session")
def starter():
    from engine.backends.loaded import loaded_starter

    return loaded_starter()


@pytest.fixture(scope="session")
def trained_voice(tmp_path_factory):
    """A models folder with `pal`, which is made from the starter."""
    from tests.support import voices

    folder = tmp_path_factory.mktemp("voice")
    voices.train(folder, "pal")
    return folder / "models"


@pytest.fixture
def with_voice(home, trained_voice):
    """The test's own copy of `pal`, in its BACKCHAT_HOME."""
    return Catalog(shutil.copytree(trained_voice, home / "models", dirs_exist_ok=True))
