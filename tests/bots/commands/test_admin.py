"""Rights, lists, limits and the admins' commands, on both platforms."""

import logging
import os
import shutil

import pytest

from bots.commands.table import COMMANDS
from bots.locales import say
from bots.state.bot import parse_target
from engine.checkpoints.catalog import MAX_BYTES
from engine.checkpoints.runs import RunStatus, announce
from engine.queue.messages import ChatKey
from tests.support.running import ADMIN, eventually

GROUP, OTHER = 50, 51


async def test_rights_are_checked_and_admin_actions_logged(app, start, caplog):
    caplog.set_level(logging.INFO, "bots")
    app.promote(1, GROUP)
    async with start():
        for name in (name for name, command in COMMANDS.items() if command.right == "admin"):
            assert await app.run(1, name, group=GROUP) == say("en", "admins_only")
        refused = say("en", "managers_only")
        assert await app.run(2, "settings", "trigger all", group=GROUP) == refused
        assert await app.ask(2, "/settings trigger all", group=GROUP) == refused
        assert "trigger: mention" in await app.run(1, "settings", "nonsense", group=GROUP)
        await app.ask(1, "/settings memory member", group=GROUP)
        assert "memory: member" in await app.run(1, "settings", group=GROUP)
    assert f"{app.author(1)} ran /settings 'memory member' in {app.room(GROUP)}" in caplog.text
    assert f"Refused /default from {app.author(1)}" in caplog.text
    assert "nonsense" not in caplog.text


async def test_a_block_lasts_and_leaves_only_the_commands_about_ones_data(app, start, store):
    async with start():
        assert app.author(1) in await app.run(ADMIN, "block", app.author(1).partition(":")[2])
        assert await app.run(ADMIN, "block", app.author(ADMIN)) == say("en", "admin_not_blocked")
        await app.run(ADMIN, "block", "here", group=OTHER)
    async with start():
        await app.say(2, "in a blocked chat", group=OTHER, mention=True)
        await app.say(1, "from a blocked person")
        await app.command(1, "help")
        assert await app.run(1, "forget") == say("en", "forgot")
        assert app.room(OTHER) in await app.run(ADMIN, "block")
        await app.run(ADMIN, "unblock", app.author(1))
        assert await app.ask(1, "again") == "echo: again"
    assert (await store.counts())["received"] == len(app.sent[OTHER]) == 1


async def test_replying_to_someone_names_them_for_a_block(app, start):
    async with start():
        rude = await app.say(1, "rude", group=GROUP)
        await app.say(ADMIN, "/block", group=GROUP, reply_to=rude, mention=True)
        assert await app.texts(GROUP, 1) == [say("en", "blocked", target=app.author(1))]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("<@12>", "discord:12"),
        ("<@&12>", "discord:role:12"),
        ("Server: 12", "discord:server:12"),
        ("telegram:1:-2", "telegram:1:-2"),
        ("@sam", None),
        ("1 2", None),
        ("", None),
    ],
)
def test_a_target_is_a_numeric_id(text, target):
    assert parse_target(text, ChatKey("discord", "1", "2")) == target


def test_a_telegram_groups_bare_id_names_its_chat():
    assert parse_target("-100", ChatKey("telegram", "1", "2")) == "telegram:1:-100"


async def test_an_allow_list_admits_people_and_chats_and_a_block_beats_it(app, start, store):
    async with start(allow=f"{app.author(1)}, {app.room(GROUP)}", block=app.author(3)):
        assert await app.ask(1, "listed") == "echo: listed"
        assert await app.ask(ADMIN, "admin") == "echo: admin"
        await app.say(3, "blocked", group=GROUP, mention=True)
        assert await app.ask(2, "in a listed chat", group=GROUP) == "echo: in a listed chat"
        assert await app.ask(2, "hi") == say("en", "unlisted")
        await app.say(2, "hello?")
        assert app.author(2) in await app.run(2, "id")
        assert "BACKCHAT_BLOCK" in await app.run(ADMIN, "unblock", app.author(3))
    assert (await store.counts())["received"] == 3


async def test_a_list_knows_a_chat_without_the_bots_id_too(app, start):
    platform, _, chat = app.room(GROUP).split(":")
    async with start(allow=f"{platform}:{chat}"):
        assert await app.ask(2, "listed", group=GROUP) == "echo: listed"
        assert await app.ask(2, "elsewhere", group=OTHER) == say("en", "unlisted")


async def test_rate_limits_count_as_busy_and_give_one_notice(app, start, store):
    async with start(user_rate=2, chat_rate=3):
        for number in range(6):
            await app.say(1, f"mine {number}")
            await app.say(10 + number, f"ours {number}", group=GROUP, mention=True)
            await app.say(ADMIN, "exempt")
        await app.replies(ADMIN, 6)
        await app.replies(1, 3)
        assert "erased" in await app.run(1, "forget")
    notice = say("en", "too_fast")
    assert sorted(await app.texts(1, 4))[1:] == [notice, "echo: mine 0", "echo: mine 1"]
    assert sorted(await app.texts(GROUP, 4)) == [notice, *(f"echo: ours {n}" for n in range(3))]
    counts = await store.counts()
    assert (counts["received"], counts["busy"]) == (18, 7)


async def test_commands_are_limited_too(app, start):
    async with start(user_rate=2):
        for _ in range(5):
            await app.command(1, "reset")
        await app.run(2, "id")
    assert await app.texts(1, 3) == [*[say("en", "reset")] * 2, say("en", "too_fast")]


async def test_one_chats_checkpoint_survives_a_restart(app, start_with_model):
    async with start_with_model():
        await app.run(ADMIN, "model", "robot", group=GROUP)
    async with start_with_model():
        assert await app.ask(1, "Say red", group=GROUP) == "Beep red"
        assert await app.ask(1, "Say red", group=OTHER) == "Ahoy red"


async def test_a_bad_checkpoint_says_why_and_a_new_one_appears(app, start_with_model, catalog):
    async def is_listed():
        return "fresh" in await app.run(ADMIN, "models")

    for name, size in (("broken", 9), ("huge", MAX_BYTES + 1)):
        copy = shutil.copytree(catalog.folder("robot"), catalog.folder(name))
        os.truncate(copy / "weights.safetensors", size)
    reasons = {
        "broken": "damaged",
        "huge": "limit",
        "ghost": "no checkpoint",
        "../x": "cannot name",
    }
    async with start_with_model(takeover_seconds=2):
        for name, reason in reasons.items():
            assert reason in await app.run(ADMIN, "default", name)
        assert await app.ask(1, "Say red") == "Ahoy red"
        shutil.copytree(catalog.folder("robot"), catalog.folder("fresh"))
        await eventually(is_listed)
        await app.run(ADMIN, "default", "fresh")
        assert await app.ask(2, "Say red") == "Beep red"


async def test_status_shows_workers_queue_latency_models_and_training(app, start_with_model, home):
    run = RunStatus(name="films", share=0.25, pairs_per_second=1234, seconds_left=3700, loss=4.5)
    announce(home, run)
    announce(home, run.model_copy(update={"name": "new", "seconds_left": float("inf")}))
    async with start_with_model():
        await app.run(ADMIN, "model", "robot", group=GROUP)
        await app.ask(ADMIN, "Say red")
        status = await app.run(ADMIN, "status")
    for part in (
        "Connection: good",
        "Workers: cpu ×1",
        "Queue: 0 waiting",
        "Latency: median",
        "sailor by default; chosen by chats: robot ×1",
        "Training films: 25%, 1,234 pairs/s, loss 4.50, 1:01:40 left",
        "Training new",
    ):
        assert part in status


async def test_status_shows_a_backlog_and_that_no_worker_is_there(app, start):
    async with start(worker=None, takeover_seconds=600):
        await app.say(1, "one")
        await app.say(1, "two")
        assert "Workers: none\nQueue: 2 waiting" in await app.run(ADMIN, "status")


async def test_the_reason_for_a_failed_switch_is_in_the_chats_language(app, start_with_model):
    async with start_with_model():
        await app.run(ADMIN, "settings", "language zh")
        assert "没有名为 absent 的模型" in await app.run(ADMIN, "default", "absent")
        assert "没有更早的默认模型" in await app.run(ADMIN, "rollback")
