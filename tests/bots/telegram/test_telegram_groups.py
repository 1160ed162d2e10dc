"""What only Telegram has: buttons, albums, upgrades, anonymous admins and a limit per group."""

import time

import pytest

from bots.locales import say
from bots.telegram.adapter import Telegram
from engine.queue.switch import ModelSelector
from tests.bots.telegram.test_telegram_chat import FILE
from tests.engine.checkpoints.test_checkpoints import edit_manifest
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_objects import group_chat, written
from tests.standins.telegram_server import Refusal, too_many_requests
from tests.support.running import ADMIN, histories, until

GROUP, OTHER = 50, 51
pytestmark = pytest.mark.parametrize("app", [TelegramStandIn], ids=[""], indirect=True)


async def test_buttons_pick_a_checkpoint_for_admins_only(app, start_with_model):
    async with start_with_model():
        await app.say(ADMIN, "/model", group=GROUP, topic=7)
        [menu] = await app.replies(GROUP, 1)
        assert list(app.buttons(menu)) == ["Follow the default", "starter", "robot", "sailor"]
        refusal = await app.answer_to(GROUP, app.press(1, menu, "robot"))
        assert refusal.text == say("en", "admins_only")
        assert await app.ask(1, "Say red", group=GROUP) == "Ahoy red"
        done = await app.answer_to(GROUP, app.press(ADMIN, menu, "robot"))
        assert (done.text, done.topic) == (say("en", "pinned", name="robot"), 7)
        assert await app.ask(1, "Say blue", group=GROUP) == "Beep blue"
        await until(lambda: not app.spinning)


async def test_settings_need_a_named_admin_whom_telegram_confirms(app, start):
    app.promote(1, GROUP)
    placeholder = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    async with start():
        menu = await app.answer_to(GROUP, app.command(1, "settings", group=GROUP))
        for sender in (group_chat(GROUP), {**group_chat(60), "type": "channel"}):
            fields = {**written("/settings"), "from": placeholder, "sender_chat": sender}
            app.post(1, fields, group=GROUP)
        await app.press(2, menu, "trigger all")
        await app.replies(GROUP, 4)
        app.server.fail("getChatMember", Refusal(500, "Internal Server Error"))
        await app.press(1, menu, "trigger all")
        await app.press(1, menu, "trigger all")
        told = (await app.texts(GROUP, 6))[1:]
    assert told == [*[say("en", "managers_only")] * 4, say("en", "chose_trigger_all")]


async def test_an_album_gets_one_answer(app, start):
    for user, captions in ((1, ["", "", ""]), (2, ["", "look", ""])):
        for caption in captions:
            words = written(caption, "caption") if caption else {}
            app.post(user, {"photo": [FILE], "media_group_id": f"album{user}", **words})
    async with start():
        await app.replies(2, 1)
        app.post(1, {"photo": [FILE], "media_group_id": "album1"})
        await app.ask(3, "last")
    assert await app.texts(1, 1) + await app.texts(2, 1) == [say("en", "no_text"), "echo: look"]


async def test_state_and_a_private_model_follow_an_upgrade(app, start_with_model, store, catalog):
    edit_manifest(catalog.folder("robot"), lambda fields: fields.update(private=True))
    app.basic_groups.add(GROUP)
    old, selector = app.room(GROUP), ModelSelector(store)
    await selector.allow("robot", catalog.manifest("robot").weights_sha256, old)
    async with start_with_model(allow=old):
        await app.run(ADMIN, "model", "robot", group=GROUP)
        await app.run(ADMIN, "settings", "language zh", group=GROUP)
        await app.ask(1, "I like red", group=GROUP)
        app.upgrade(GROUP)
        assert await app.ask(1, "What do I like", group=GROUP) == "Beep you like red"
        assert await app.run(ADMIN, "model", "robot", group=GROUP) == say(
            "zh", "pinned", name="robot"
        )
        assert "private" in await app.run(ADMIN, "model", "robot", group=OTHER)
    assert list(await selector.pins()) == [app.room(GROUP)] != [old]
    assert list(await store.read("allowed")) == [f"{app.room(GROUP)} robot"]


async def test_an_upgrade_lifts_no_block(app, start):
    app.basic_groups |= {GROUP, OTHER}
    async with start(block=app.room(OTHER)):
        await app.run(ADMIN, "block", app.room(GROUP))
        for group in (GROUP, OTHER):
            app.upgrade(group)
            await app.say(1, "free?", group=group, mention=True)
        await app.ask(1, "last")
    assert not app.sent[GROUP] + app.sent[OTHER]


async def test_a_reply_follows_a_group_that_was_upgraded_unannounced(app, start, store):
    app.basic_groups.add(GROUP)
    await app.say(1, "before", group=GROUP, mention=True)
    app.upgrade(GROUP, announce=False)
    async with start():
        assert await app.texts(GROUP, 1) == ["echo: before"]
    assert "reply_parameters" not in app.server.calls["sendMessage"][-1]
    assert histories(store) == {f"{app.room(GROUP)}::": ["before"]}
    assert await store.counts() == {"received": 1, "answered": 1}


async def test_a_groups_topics_share_its_pace(app, start, monkeypatch):
    monkeypatch.setattr(Telegram, "gap", lambda self, chat: 0.3)
    for topic in (7, 8, 9):
        await app.say(1, "hi", group=GROUP, topic=topic, mention=True)
    started = time.monotonic()
    async with start(pacing=True):
        assert [sent.topic for sent in await app.replies(GROUP, 3)] == [7, 8, 9]
        assert time.monotonic() - started >= 0.6


async def test_a_429_holds_up_its_whole_group_and_no_other(app, start, monkeypatch):
    monkeypatch.setattr("bots.service.DRAIN_SECONDS", 0)
    app.server.fail("sendMessage", too_many_requests(600))
    async with start():
        for topic in range(1, 41):
            await app.say(topic, "hi", group=GROUP, topic=topic, mention=True)
        await until(lambda: app.server.calls["sendMessage"])
        assert await app.ask(1, "other", group=OTHER) == "echo: other"
    assert len(app.server.calls["sendMessage"]) == 2
