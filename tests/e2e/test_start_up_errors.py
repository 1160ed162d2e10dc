"""Each thing that can be wrong at start gives one line of advice, with no secret in it."""

import asyncio

import pytest

from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.command import backchat, one_line_error, started
from tests.support.redis_server import free_port
from tests.support.running import eventually


def failure(*arguments, **env):
    return one_line_error(backchat(*arguments, check=False, **env))


@pytest.mark.parametrize("name", ["telegram", "discord"])
def test_a_missing_token(name):
    assert f"Set BACKCHAT_{name.upper()}_TOKEN" in failure(name)


@pytest.mark.parametrize("standin", [TelegramStandIn, DiscordStandIn])
async def test_a_wrong_token(standin):
    async with standin() as platform:
        setting = f"BACKCHAT_{platform.name.upper()}_TOKEN"
        env = {**platform.env, setting: "12345:hushhush", "BACKCHAT_LOG_LEVEL": "debug"}
        line = await asyncio.to_thread(failure, "run", **env)
    assert setting in line
    assert "hush" not in line


def test_an_unreachable_redis():
    line = failure("worker", BACKCHAT_REDIS_URL=f"redis://:hushhush@127.0.0.1:{free_port()}")
    assert "start it, correct BACKCHAT_REDIS_URL" in line
    assert "hush" not in line


def test_a_wrong_redis_password(redis_server):
    line = failure("worker", BACKCHAT_REDIS_URL=redis_server.url.replace("sesame", "hush"))
    assert "refused the password" in line
    assert "hush" not in line


def test_a_separate_part_without_redis():
    assert "set BACKCHAT_REDIS_URL" in failure("worker")


def test_a_damaged_checkpoint(catalog):
    (catalog.folder("robot") / "weights.safetensors").write_bytes(b"rust")
    assert "'robot' is damaged" in failure("chat", "--model", "robot")


def test_a_bad_setting():
    assert "BACKCHAT_ADMINS" in failure("run", BACKCHAT_ADMINS="@sam")


def test_a_home_that_is_no_folder(home):
    home.write_text("")
    assert "set BACKCHAT_HOME" in failure("models", "list")


async def test_a_bot_that_cannot_reach_its_platform_still_stops(redis_server, tmp_path):
    env = {
        "BACKCHAT_REDIS_URL": redis_server.url,
        "BACKCHAT_TELEGRAM_TOKEN": "1:a",
        "BACKCHAT_TELEGRAM_API_URL": f"http://127.0.0.1:{free_port()}",
    }

    async def has_tried():
        return "unavailable" in (tmp_path / "bot.log").read_text()

    async with started("telegram", "bot", **env) as process:
        await eventually(has_tried)
        process.terminate()
        assert await asyncio.wait_for(process.wait(), 10) == 0
