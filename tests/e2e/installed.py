"""The wheel, installed outside the checkout. `.ci/wheel` installs it and runs these."""

import asyncio
import os
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from engine.text.language import language_of
from tests.bots.web.conftest import ask, client_of
from tests.conftest import GUARD
from tests.e2e.test_platforms import stop_cleanly
from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.command import backchat, one_line_error, started
from tests.support.manual import example
from tests.support.scrape import address_in, becomes, get, page_in

INSTALLED = Path(os.environ["INSTALLED"]).resolve()


@pytest.fixture
def use(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(GUARD))
    return lambda name: monkeypatch.setattr(
        "tests.support.command.COMMAND", [str(INSTALLED / name / "bin" / "backchat")]
    )


def found(environment, module):
    code = f"import importlib.util as u; s = u.find_spec({module!r}); print(s.origin if s else '')"
    python = INSTALLED / environment / "bin" / "python"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def test_the_wheel_holds_every_file_of_the_packages(use):
    site = Path(found("all", "backchat")).resolve().parents[1]
    assert site.is_relative_to(INSTALLED)
    packages = ["backchat", "bots", "engine", "training"]
    listing = ["git", "--git-dir", INSTALLED / "source.git", "ls-files", *packages]
    listing.append(":!training/starter/data")  # only a rebuild, from a checkout, reads it
    files = subprocess.check_output(listing, text=True).splitlines()
    assert [file for file in files if not (site / file).exists()] == []


@pytest.mark.parametrize("environment", ["all", "git"])
def test_the_starter_answers_in_the_terminal(use, environment):
    use(environment)
    assert Path(found(environment, "engine")).resolve().is_relative_to(INSTALLED)
    replies = backchat("chat", stdin="Hello, how are you?\n你好，你喜欢看电影吗？\n").stdout
    assert list(map(language_of, replies.splitlines())) == ["en", "zh"]


def test_the_python_interface_runs_in_any_folder(use):
    command = [INSTALLED / "all" / "bin" / "python", "-c", example("docs/python.md")]
    assert language_of(subprocess.check_output(command, text=True)) == "en"


async def test_a_host_with_no_model_serves_the_page_and_the_api_over_redis(use, redis_server):
    env = {"BACKCHAT_REDIS_URL": redis_server.url, "BACKCHAT_HTTP_PORT": "0"}
    use("all")
    async with started("worker", "worker", **env):
        await becomes(f"{await address_in('worker')}/readyz", 200)
        use("bots")
        async with started("serve", "serve", **env), client_of(await page_in("serve")) as client:
            assert language_of(await ask(client, "你喜欢狗吗？", model="starter")) == "zh"
            assert (await get(await page_in("serve")))[0] == 200


def test_the_bots_extra_brings_no_torch_and_says_what_a_chat_needs(use):
    use("bots")
    assert not found("bots", "torch")
    assert '".[model]"' in one_line_error(backchat("chat", check=False))


async def test_bots_without_torch_pass_on_a_workers_answers(use, redis_server):
    env = {"BACKCHAT_REDIS_URL": redis_server.url}
    async with AsyncExitStack() as stack:
        use("all")
        await stack.enter_async_context(started("worker", "worker", **env))
        await address_in("worker")
        use("bots")
        for standin in (TelegramStandIn, DiscordStandIn):
            platform = await stack.enter_async_context(standin())
            bot = started(platform.name, platform.name, **env, **platform.env)
            process = await stack.enter_async_context(bot)
            await asyncio.wait_for(platform.ready(), 60)
            assert language_of(await platform.ask(2, "Do you like dogs?")) == "en"
            assert "2" in await platform.run(2, "id")
            await stop_cleanly(process)
        assert "Running elsewhere" in (await asyncio.to_thread(backchat, "doctor", **env)).stdout
