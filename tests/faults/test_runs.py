"""The short runs. Each goes on until its faults have happened, however slow the machine is."""

import pytest

from tests.faults import checker, loads
from tests.faults.lanes import REDIS_FAULTS
from tests.faults.storm import STALE, storm

pytestmark = [pytest.mark.usefixtures("catalog"), pytest.mark.slow, pytest.mark.timeout(600)]
SHORT = {"messages": 500, "chats": 48, "rate": 60, "gap": 0.3, "silence": 1}
BLOWS = ["killed", "restarted with SIGTERM", "paused briefly", "paused past the takeover time"]


def check_weathered(report, parts):
    assert not report.faults, str(report)
    assert len(report.found.waits) >= SHORT["messages"]
    expected = [f"{part}: {blow}" for part in parts for blow in BLOWS]
    expected += ["discord: sessions resumed", "checkpoint: /default", "checkpoint: /rollback"]
    expected += ["discord: session ended by Discord", "discord: killed, and its session lapsed"]
    assert [fault for fault in expected if not report.happened[fault]] == []


async def test_separate_processes_keep_the_promises_through_every_fault(tmp_path):
    report = await storm(tmp_path, "redis", **SHORT)
    check_weathered(report, ["telegram", "discord", "worker"])
    assert all(report.happened[f"redis: {fault}"] for fault in REDIS_FAULTS)
    assert report.happened[STALE]


async def test_one_process_on_sqlite_keeps_them_too_while_it_waits_for_bursts(tmp_path):
    check_weathered(await storm(tmp_path, "sqlite", **SHORT, burst_seconds=0.2), ["run"])


async def test_without_the_fence_faults_are_reported(tmp_path):
    report = await storm(tmp_path, "redis", **SHORT, fenced=False, only="worker")
    assert {checker.TWICE, checker.DOUBLED} <= report.faults.keys(), str(report)


async def test_a_flood_is_refused_and_quiet_chats_are_answered(tmp_path):
    report = await loads.overload(tmp_path, "redis", messages=1600, chats=24, bot_queue=200)
    assert not report.faults, str(report)
    assert report.stored["busy"]


async def test_a_message_that_crashes_the_model_harms_no_other_chat(tmp_path):
    report = await loads.poison(tmp_path, "redis", fatal=3)
    assert not report.faults, str(report)
    assert report.stored["undeliverable"] == 4
