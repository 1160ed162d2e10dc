"""Receiving by webhook."""

import asyncio

import aiohttp
import pytest

from bots.telegram import receiving
from engine.errors import BackchatError
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_bot import listening
from tests.support.redis_server import free_port
from tests.support.running import until

SECRET = "a-secret-of-some-length"
pytestmark = pytest.mark.parametrize("app", [TelegramStandIn], ids=[""], indirect=True)


@pytest.fixture
def url(monkeypatch):
    port = free_port()
    url = f"http://127.0.0.1:{port}/telegram"
    for name, value in {"URL": url, "SECRET": SECRET, "PORT": str(port)}.items():
        monkeypatch.setenv(f"BACKCHAT_TELEGRAM_WEBHOOK_{name}", value)
    return url


async def test_it_answers_by_webhook_and_can_go_back_to_polling(app, start, url):
    async with start():
        assert await app.ask(1, "one") == "echo: one"
    await app.say(1, "while it was down")
    async with start():
        await app.replies(1, 2)
    assert not app.server.calls["getUpdates"]
    async with start(telegram_webhook_url=None):
        await app.say(1, "polled")
        assert (await app.texts(1, 3))[1:] == ["echo: while it was down", "echo: polled"]


async def test_only_a_readable_update_with_the_secret_is_taken(app, url):
    async def status(secret, **body):
        headers = {"X-Telegram-Bot-Api-Secret-Token": secret} if secret else {}
        async with aiohttp.request("POST", url, headers=headers, **body) as response:
            return response.status

    await app.say(1, "hi")
    update, heard = app.updates.unconfirmed.pop(), asyncio.Queue()
    async with listening(app, heard.put):
        await app.ready()
        assert [await status(wrong, json=update) for wrong in ("", "guess", "é")] == [403] * 3
        assert [await status(SECRET, data=body) for body in ("{", "[1]", "{}")] == [400] * 3
        assert heard.empty()
        assert (await status(SECRET, json=update), heard.qsize()) == (200, 1)


async def test_an_update_is_confirmed_only_once_it_is_stored(app, start, url):
    storing = asyncio.Event()

    async def never_stored(batch):
        storing.set()
        await asyncio.Future()

    await app.say(1, "hi")
    async with listening(app, never_stored):
        await asyncio.wait_for(storing.wait(), 30)
    async with start():
        assert await app.texts(1, 1) == ["echo: hi"]


async def test_an_unreachable_webhook_is_unhealthy_and_a_lost_one_is_set(app, url, monkeypatch):
    monkeypatch.setattr(receiving, "WEBHOOK_CHECK_SECONDS", 0.02)
    monkeypatch.setenv("BACKCHAT_TELEGRAM_WEBHOOK_URL", f"http://127.0.0.1:{free_port()}/")
    async with listening(app, asyncio.Queue().put) as (platform, _):
        await app.say(1, "hi")
        await until(lambda: "webhook" in platform.health.problems)
        app.updates.webhook = None
        await until(lambda: app.updates.webhook)


@pytest.mark.parametrize("setting", ["URL", "PORT"])
async def test_a_refused_address_or_a_taken_port_names_its_setting(app, url, monkeypatch, setting):
    wrong = {"URL": "https://127.0.0.1:1/", "PORT": app.server.url.rpartition(":")[2]}
    monkeypatch.setenv(f"BACKCHAT_TELEGRAM_WEBHOOK_{setting}", wrong[setting])
    async with listening(app, asyncio.Queue().put) as (_, task):
        with pytest.raises(BackchatError, match=f"WEBHOOK_{setting}"):
            await asyncio.wait_for(task, 30)
