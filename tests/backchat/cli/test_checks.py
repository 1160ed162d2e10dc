"""`backchat doctor`."""

import asyncio
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from backchat.cli.checks import examine
from backchat.cli.models import models
from engine.queue.switch import ModelRef, ModelSelector
from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.redis_server import free_port
from tests.support.running import until


@pytest.fixture
async def platforms(monkeypatch, store, catalog):
    sailor = ModelRef(name="sailor", sha256=catalog.manifest("sailor").weights_sha256)
    await ModelSelector(store).start_with(sailor)
    async with TelegramStandIn() as telegram, DiscordStandIn() as discord:
        for name, value in (telegram.env | discord.env | {"BACKCHAT_ADMINS": "telegram:1"}).items():
            monkeypatch.setenv(name, value)
        yield telegram, discord


async def complaints():
    return {s: " ".join(found) async for s, found in examine() if found.grade != "ok"}


async def test_a_sound_set_up_passes_and_is_left_alone(platforms):
    telegram, discord = platforms
    assert await complaints() == {}
    assert set(telegram.server.calls) == {"getMe"}
    assert discord.gateway.identifies == 0


@pytest.mark.parametrize(
    ("name", "value", "subject", "advice"),
    [
        ("ADMINS", "@hush", "settings", "FAIL Correct BACKCHAT_ADMINS"),
        ("ADMINS", "", "settings", "warn Nobody is an admin"),
        ("TELEGRAM_TOKEN", "1:hush", "telegram", "FAIL Telegram does not accept"),
        ("DISCORD_TOKEN", "hush", "discord", "FAIL Discord refused"),
        ("TELEGRAM_PROXY", "socks5://a:hush@127.0.0.1:{port}", "telegram", "FAIL Cannot reach"),
        ("DISCORD_PROXY", "http://a:hush@127.0.0.1:{port}", "discord", "FAIL Cannot reach"),
        ("TRIGGER", "all", "discord", "turn on Message Content Intent"),
        ("TRIGGER", "all", "telegram", "/setprivacy"),
        ("REDIS_URL", "redis://:hush@127.0.0.1:{port}", "store", "FAIL Cannot use Redis"),
        ("DEVICE", "cuda:99", "device", "set BACKCHAT_DEVICE"),
        ("ANSWERS", "missing.yaml", "answers", "missing.yaml"),
    ],
)
async def test_each_fault_comes_with_its_remedy(
    platforms, monkeypatch, name, value, subject, advice
):
    platforms[0].privacy_mode = True
    monkeypatch.setenv(f"BACKCHAT_{name}", value.format(port=free_port()))
    found = await complaints()
    assert advice in found[subject]
    assert "hush" not in str(found)


async def test_a_webhook_that_telegram_cannot_reach_is_a_warning(platforms, monkeypatch):
    telegram, url = platforms[0], f"http://127.0.0.1:{free_port()}/"
    monkeypatch.setenv("BACKCHAT_TELEGRAM_WEBHOOK_URL", url)
    monkeypatch.setenv("BACKCHAT_TELEGRAM_WEBHOOK_SECRET", "hush" * 4)
    await telegram.updates.set_webhook({"url": url})
    await telegram.say(1, "hi")
    await until(lambda: telegram.updates._error)
    assert "warn Telegram cannot reach the webhook" in (await complaints())["telegram"]


async def test_a_damaged_default_fails(platforms, catalog):
    (catalog.folder("sailor") / "weights.safetensors").write_bytes(b"rust")
    assert "'sailor' is damaged" in (await complaints())["checkpoint"]


@pytest.mark.parametrize("file", ["weights.safetensors", "tokenizer.model"])
async def test_a_checkpoint_that_is_cut_short_fails_and_is_listed_so(platforms, catalog, file):
    path = catalog.folder("robot") / file
    path.write_bytes(path.read_bytes()[:-1])
    assert "'robot' is damaged" in (await complaints())["checkpoint"]
    listed = await asyncio.to_thread(CliRunner().invoke, models, ["list"])
    assert listed.stdout.count("is damaged") == 1


def test_without_a_models_library_it_judges_redis_and_sets_its_exit_status(
    redis_server, monkeypatch
):
    def doctor():
        code = (
            "import sys; sys.modules.update(torch=None, onnxruntime=None, numpy=None)\n"
            "from backchat.cli import main; main()"
        )
        return subprocess.run(
            [sys.executable, "-c", code, "doctor"], capture_output=True, text=True
        )

    alone = doctor()
    assert (alone.returncode, '".[model]"' in alone.stdout) == (1, True)
    monkeypatch.setenv("BACKCHAT_REDIS_URL", redis_server.url)
    sound = doctor()
    assert (sound.returncode, sound.stderr, "backchat worker" in sound.stdout) == (0, "", True)
    redis_server.kill()
    redis_server.start(appendonly="no", **{"maxmemory-policy": "allkeys-lru"})
    lossy = doctor()
    assert lossy.returncode == 1
    assert "appendonly yes" in lossy.stdout
    assert "noeviction" in lossy.stdout
