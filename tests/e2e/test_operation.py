"""Real processes as their operator sees them: probes, metrics, logs and a standby."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.e2e.test_platforms import stop_cleanly
from tests.standins.telegram import TelegramStandIn
from tests.support.command import backchat, one_line_error, started
from tests.support.redis_server import free_port
from tests.support.running import eventually
from tests.support.scrape import address_in, becomes, get, metrics

PERSON = 7654321


def logged(name):
    return [json.loads(line) for line in Path(f"{name}.log").read_text("utf-8").splitlines()]


@pytest.mark.slow
async def test_processes_on_one_host_are_watched_through_a_takeover_and_an_outage(redis_server):
    redis_server.kill()
    redis_server.start(**{"maxmemory-policy": "allkeys-lru"})
    async with TelegramStandIn() as telegram, AsyncExitStack() as stack:
        env = telegram.env | {
            "BACKCHAT_REDIS_URL": redis_server.url,
            "BACKCHAT_LOG_FORMAT": "json",
            "BACKCHAT_TAKEOVER_SECONDS": "5",
        }

        async def start(part, name):
            return await stack.enter_async_context(started(part, name, **env))

        worker, first = await start("worker", "worker"), await start("telegram", "first")
        await becomes(f"{await address_in('first')}/readyz", 200, telegram="serving")
        second = await start("telegram", "second")
        standby, working = await address_in("second"), await address_in("worker")
        await becomes(f"{standby}/readyz", 503, telegram="standby")
        await becomes(f"{standby}/healthz", 200)
        await becomes(f"{working}/readyz", 200, worker="serving")

        first.kill()
        assert await telegram.ask(PERSON, "Do you like zebras?")
        await becomes(f"{standby}/readyz", 200, telegram="serving")

        async def is_counted():
            return (await metrics(standby))["answered_total"] == 1

        await eventually(is_counted)
        assert (await metrics(standby))["delivery_latency_seconds_count telegram"] == 1
        found = await metrics(working)
        assert found["batch_size_sum starter"] == found["batch_size_count starter"] >= 1
        assert found["answer_latency_seconds_sum starter"] >= found["batch_seconds_sum starter"] > 0
        assert (found["queue_depth waiting"], found["default_model starter"]) == (0, 1)
        shown = [(await get(f"{address}/metrics"))[1] for address in (standby, working)]
        labels = {line.partition("{")[2].partition("}")[0] for line in "".join(shown).splitlines()}
        assert not [label for label in labels if "zebra" in label or str(PERSON) in label]

        redis_server.kill()
        await becomes(f"{working}/readyz", 503, store="disconnected")
        await becomes(f"{working}/healthz", 200)
        assert "queue_depth waiting" not in await metrics(working, store="disconnected")
        redis_server.start()
        await becomes(f"{working}/readyz", 200)
        await asyncio.gather(stop_cleanly(second), stop_cleanly(worker))

    for name in ("second", "worker"):
        assert any(r["level"] == "warning" and "noeviction" in r["message"] for r in logged(name))
        assert "zebra" not in str(logged(name))


def test_a_chosen_port_that_is_taken_is_one_line_of_json(redis_server):
    env = {
        "BACKCHAT_REDIS_URL": redis_server.url,
        "BACKCHAT_METRICS_PORT": str(redis_server.port),
        "BACKCHAT_LOG_FORMAT": "json",
    }
    record = json.loads(one_line_error(backchat("worker", check=False, **env)))
    assert (record["level"], "BACKCHAT_METRICS_PORT" in record["message"]) == ("error", True)


async def test_a_bot_that_cannot_log_in_yet_is_healthy_but_not_ready(redis_server, tmp_path):
    port = free_port()
    env = {
        "BACKCHAT_REDIS_URL": redis_server.url,
        "BACKCHAT_METRICS_PORT": str(port),
        "BACKCHAT_TELEGRAM_TOKEN": "1:a",
        "BACKCHAT_TELEGRAM_API_URL": f"http://127.0.0.1:{free_port()}",
    }

    async def has_tried():
        return "unavailable" in (tmp_path / "bot.log").read_text()

    async with started("telegram", "bot", **env):
        await eventually(has_tried)
        await becomes(f"http://127.0.0.1:{port}/healthz", 200)
        await becomes(f"http://127.0.0.1:{port}/readyz", 503, telegram="starting")
