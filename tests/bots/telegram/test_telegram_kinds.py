"""Rich messages, checklists, a channel's direct messages, and the ways of being removed."""

import pytest

from bots.locales import say
from tests.bots.telegram.test_telegram_chat import FILE
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_objects import BOT, restricted, written
from tests.support.running import histories

GROUP = 50
pytestmark = pytest.mark.parametrize("app", [TelegramStandIn], ids=[""], indirect=True)
MENTION = {"type": "mention", "text": "@Our_Bot", "username": "Our_Bot"}


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


async def answer(app, fields, group=None):
    before = len(app.sent[group or 1])
    app.post(1, fields, group=group)
    return (await app.texts(group or 1, before + 1))[before]


async def test_every_text_of_a_rich_message_is_read_in_order(app, start):
    bold = {"type": "bold", "text": ["b", {"type": "italic", "text": "c"}]}
    emoji = {"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "😀"}
    cell = {"text": "h", "align": "left", "valign": "top"}
    message = rich(
        {"type": "heading", "text": "a", "size": 1},
        {"type": "list", "items": [{"label": "•", "blocks": [paragraph(bold, emoji)]}] * 2},
        {"type": "divider"},
        {"type": "details", "summary": ["d", bold], "blocks": [{"type": "pre", "text": "e"}]},
        {"type": "blockquote", "blocks": [paragraph("f")], "credit": "g"},
        {"type": "table", "cells": [[cell]], "caption": ["i", "j"]},
        {"type": "photo", "photo": [FILE], "caption": {"text": "k", "credit": "l"}},
        {"type": "mathematical_expression", "expression": "m^2"},
    )
    async with start():
        lines = (await answer(app, message)).split("\n")
        assert await answer(app, rich({"type": "photo", "photo": [FILE]})) == say("en", "no_text")
    assert lines == ["echo: a", "bc😀", "bc😀", "dbc", *"efgh", "ij", *"kl", "m^2"]


async def test_in_a_group_they_need_a_mention_or_a_command_like_any_text(app, start):
    command = {"type": "bot_command", "text": "/chat", "bot_command": "/chat"}
    by_id = {"type": "text_mention", "text": "Ours", "user": BOT}
    task = written("ask @Our_Bot now")
    tasks = [{"id": 1, "text": task["text"], "text_entities": task["entities"]}]
    async with start():
        app.post(1, rich(paragraph("for people")), group=GROUP)
        app.post(1, {"checklist": {"title": "for people", "tasks": []}}, group=GROUP)
        for fields, text in [
            (rich(paragraph("😀"), paragraph("one ", MENTION)), "😀\none"),
            (rich(paragraph(command, " two")), "two"),
            (rich(paragraph(by_id, " three")), "three"),
            ({"checklist": {"title": "😀 List", "tasks": tasks}}, "😀 List\nask now"),
        ]:
            assert await answer(app, fields, GROUP) == f"echo: {text}"


async def test_a_kind_from_a_later_api_gets_a_notice_and_one_log_line(app, start, caplog):
    async with start():
        for _ in range(2):
            assert await answer(app, {"hologram": {"text": "secret"}}) == say("en", "no_text")
    assert (caplog.text.count("hologram"), "secret" in caplog.text) == (1, False)
    app.server.problems.clear()  # the field is unknown on purpose


async def test_a_channels_correspondents_each_have_their_own_conversation(app, start, store):
    async with start():
        app.write_to_channel(3, "from the staff", GROUP, correspondent=1)
        for count, (user, text) in enumerate([(1, "one"), (2, "two"), (1, "/settings")], 1):
            app.write_to_channel(user, text, GROUP)
            sent = await app.replies(GROUP, count)
    assert [(s.topic, s.text) for s in sent] == [
        (1, "echo: one"),
        (2, "echo: two"),
        (1, say("en", "managers_only")),
    ]
    assert sorted(histories(store).values()) == [["one"], ["two"]]


@pytest.mark.parametrize(
    ("status", "kept"),
    [
        (restricted(is_member=True), True),
        (restricted(is_member=False), False),
        ({"status": "restricted", "is_member": False}, False),  # from an older server
        ({"status": "kicked", "until_date": 0}, False),
    ],
)
async def test_a_group_is_erased_once_the_bot_is_no_member(app, start, store, status, kept):
    async with start():
        await app.ask(1, "hello", group=GROUP)
    await app.remove_bot(GROUP, status)
    async with start():
        await app.run(1, "id")
    assert bool(histories(store)) == kept
    if "until_date" not in status:
        app.server.problems.clear()
