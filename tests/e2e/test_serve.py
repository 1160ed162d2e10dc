"""`backchat serve` and `run --port`, as real processes."""

import asyncio
import socket

from engine.text.language import language_of
from tests.bots.web.conftest import ask, client_of
from tests.e2e.test_platforms import stop_cleanly
from tests.standins.telegram import TelegramStandIn
from tests.support.command import backchat, one_line_error, started
from tests.support.manual import example
from tests.support.scrape import address_in, becomes, page_in


async def test_serve_needs_nothing_else_and_answers_the_manuals_client(capsys):
    async with started("serve", "serve", BACKCHAT_HTTP_PORT="0") as process:
        code = example("docs/http.md", "The API").replace(
            "http://127.0.0.1:8700", await page_in("serve")
        )
        names = {}
        await asyncio.to_thread(exec, code, names)
        names["client"].close()
        assert language_of(capsys.readouterr().out) == "en"
        await becomes(f"{await address_in('serve')}/readyz", 200, http="serving", worker="serving")
        await stop_cleanly(process)


async def test_run_serves_it_beside_a_platform_when_a_port_is_set():
    async with (
        TelegramStandIn() as telegram,
        started("run", "run", BACKCHAT_HTTP_PORT="0", **telegram.env) as process,
        client_of(await page_in("run")) as client,
    ):
        replies = await asyncio.gather(ask(client, "你喜欢狗吗？"), telegram.ask(2, "你喜欢猫吗？"))
        assert list(map(language_of, replies)) == ["zh", "zh"]
        await stop_cleanly(process)


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = backchat(
            "serve", "--port", taken.getsockname()[1], check=False, BACKCHAT_LOG_LEVEL="error"
        )
    assert "in use); change --port" in one_line_error(result)


def test_a_private_model_is_allowed_for_the_web_by_that_word(catalog):
    assert "web page" in backchat("models", "allow", "robot", "web").stdout
