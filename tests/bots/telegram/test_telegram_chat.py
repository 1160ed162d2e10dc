"""Conversations on Telegram, through the real library, intake and delivery."""

import pytest

from bots.commands.table import COMMANDS
from bots.locales import say
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_bot import running
from tests.standins.telegram_objects import BOT, group_chat, person, written
from tests.support.running import until

GROUP = 50
OTHER_BOT = {"id": 99, "is_bot": True, "first_name": "Other", "username": "other_bot"}
FILE = {"file_id": "f", "file_unique_id": "u", "width": 9, "height": 9}
STICKER = {"sticker": {**FILE, "type": "regular", "is_animated": False, "is_video": False}}


@pytest.fixture
async def standin():
    async with TelegramStandIn() as opened:
        yield opened


def live_words(standin, sent):
    """What Telegram turned into a mention or a command, in a message without emoji."""
    message = standin.messages[sent.id]
    return [message["text"][e["offset"] :][: e["length"]] for e in message.get("entities", [])]


async def test_a_direct_message_gets_plain_text_with_no_quote_or_preview(standin, store):
    async with running(standin, store):
        await standin.say(1, "*你好* <b>😀 https://example.com/a")
        [sent] = await standin.replies(1, 1)
    assert standin.server.calls["sendMessage"] == [
        {
            "chat_id": 1,
            "text": "echo: *你好* <b>😀 https://example.com/a",
            "link_preview_options": {"is_disabled": True},
        }
    ]
    assert sent.reply_to is None


async def test_a_group_is_answered_by_mention_reply_and_command(standin, store):
    by_name = {"type": "text_mention", "offset": 0, "length": 4, "user": BOT}
    async with running(standin, store):
        asked = [await standin.say(1, "one", group=GROUP, mention=True)]
        [first] = await standin.replies(GROUP, 1)
        asked += [
            await standin.say(2, "two", group=GROUP, reply_to=first.id),
            await standin.command(2, "chat", "three", group=GROUP),
            await standin.say(2, "/CHAT@our_bot four", group=GROUP),
            await standin.say(2, "/chat five", group=GROUP),
            await standin.say(2, "😀😀 @OUR_BOT six @our_bot", group=GROUP),
            await standin.say(2, "@our_bot /chat seven", group=GROUP),
            standin.post(2, {"text": "Ours eight", "entities": [by_name]}, group=GROUP),
        ]
        sent = await standin.replies(GROUP, 8)
    said = ["one", "two", "three", "four", "five", "😀😀 six", "seven", "eight"]
    assert [s.text for s in sent] == [f"echo: {text}" for text in said]
    assert [s.reply_to for s in sent] == asked


async def test_what_is_not_meant_for_the_bot_is_neither_answered_nor_stored(standin, store):
    # Said before the first poll, while Telegram still passes edits on.
    lunch = await standin.say(1, "lunch?", group=GROUP)
    standin.edit(lunch, "@our_bot lunch?")
    for text in ("@our_bot_fan hi", "@everyone meeting", "me@our_bot", "/weather", "try /help"):
        await standin.say(1, text, group=GROUP)
    await standin.say(1, "/help@other_bot", group=GROUP)
    await standin.say(1, "/chat@other_bot ask @our_bot", group=GROUP)
    await standin.say(2, "yes", group=GROUP, reply_to=lunch)
    standin.post(1, STICKER, group=GROUP)
    channel = {**group_chat(60), "type": "channel"}
    forward = {"sender_chat": channel, "is_automatic_forward": True}
    standin.post(777000, {**written("@our_bot news"), **forward}, group=GROUP)
    standin.open_topic(group_chat(GROUP), 7, opener=BOT)
    await standin.say(1, "in the bot's own topic", group=GROUP, topic=7)
    standin.post(1, {"message_auto_delete_timer_changed": {"message_auto_delete_time": 86400}})
    async with running(standin, store):
        await standin.say(1, "last", group=GROUP, mention=True)
        await standin.replies(GROUP, 1)
    assert [call["text"] for call in standin.server.calls["sendMessage"]] == ["echo: last"]
    assert (await store.counts())["received"] == 1


async def test_a_bot_that_answers_ours_gets_nothing_back(standin, store):
    async with running(standin, store):
        await standin.say(1, "one", group=GROUP, mention=True)
        [first] = await standin.replies(GROUP, 1)
        for text in ("me too", "/chat@our_bot me too"):
            standin.post(99, {**written(text), "from": OTHER_BOT}, group=GROUP, reply_to=first.id)
        await standin.say(1, "two", group=GROUP, mention=True)
        assert await standin.texts(GROUP, 2) == ["echo: one", "echo: two"]


async def test_captions_are_text_and_bare_media_gets_a_notice(standin, store):
    async with running(standin, store):
        standin.post(1, {"photo": [FILE], **written("😀 @our_bot look", "caption")}, group=GROUP)
        standin.post(2, {"photo": [FILE]})
        standin.post(3, {**STICKER, "from": person(3, language_code="zh-hans")})
        standin.post(4, {**STICKER, "from": person(4, language_code="de")})
        assert await standin.texts(GROUP, 1) == ["echo: 😀 look"]
        for user, language in ((2, "en"), (3, "zh"), (4, "en")):
            assert await standin.texts(user, 1) == [say(language, "no_text")]


async def test_a_forwarded_command_is_only_text(standin, store):
    origin = {"type": "user", "date": 1, "sender_user": person(2)}
    async with running(standin, store):
        standin.post(1, {**written("/forget"), "forward_origin": origin})
        assert await standin.texts(1, 1) == ["echo: /forget"]


async def test_replies_stay_in_their_topic_and_a_reply_chain_is_none(standin, store):
    async with running(standin, store):
        await standin.say(1, "seven", group=GROUP, topic=7, mention=True)
        await standin.say(1, "nine", group=GROUP, topic=9, mention=True)
        await standin.say(1, "direct", topic=3)
        standin.post(1, {**written("@our_bot chain"), "message_thread_id": 7}, group=GROUP)
        sent = await standin.replies(GROUP, 3) + await standin.replies(1, 1)
    assert {s.text: s.topic for s in sent} == {
        "echo: seven": 7,
        "echo: nine": 9,
        "echo: direct": 3,
        "echo: chain": None,
    }


async def test_an_anonymous_admin_is_the_group_and_has_no_rights(standin, store):
    placeholder = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    anonymous = {"from": placeholder, "sender_chat": group_chat(GROUP)}
    group_id = group_chat(GROUP)["id"]
    async with running(standin, store, admins="telegram:1087968824,telegram:1"):
        standin.post(1, {**written("/id"), **anonymous}, group=GROUP)
        standin.post(1, {**written("/default"), **anonymous}, group=GROUP)
        await standin.command(1, "default", group=GROUP)
        assert await standin.texts(GROUP, 3) == [
            say("en", "id", author=f"telegram:{group_id}", room=f"telegram:{BOT['id']}:{group_id}"),
            say("en", "admins_only"),
            say("en", "default_usage"),
        ]


async def test_a_reply_pings_nobody_and_holds_no_foreign_command(standin, store):
    text = "hi @everyone (@some_one) /ban /helpme /help@other_bot a@example.com 1/2 /help"
    async with running(standin, store):
        await standin.say(1, text)
        [sent] = await standin.replies(1, 1)
    assert sent.text == f"echo: {text}"
    assert live_words(standin, sent) == ["/help"]
    assert "a@example.com 1/2" in standin.messages[sent.id]["text"]


async def test_the_commands_are_tappable_in_the_help_and_listed_in_both_menus(standin, store):
    async with running(standin, store, admins=standin.author(1)):
        await standin.command(1, "help")
        [sent] = await standin.replies(1, 1)
    assert live_words(standin, sent) == [f"/{name}" for name in COMMANDS]
    assert standin.menus == {
        code: {name: command.about(language) for name, command in COMMANDS.items()}
        for code, language in (("", "en"), ("zh", "zh"))
    }


async def test_a_long_reply_arrives_whole_and_quotes_once(standin, store):
    text = "@ab 😀 " * 680 + "end"
    async with running(standin, store):
        asked = await standin.say(1, text, group=GROUP, mention=True)
        await until(lambda: any(sent.text.endswith("end") for sent in standin.sent[GROUP]))
    first, second = standin.sent[GROUP]
    assert f"{first.text} {second.text}" == f"echo: {text}"
    assert (first.reply_to, second.reply_to) == (asked, None)
    assert not any("entities" in standin.messages[sent.id] for sent in (first, second))


async def test_a_deleted_message_still_gets_its_reply(standin, store):
    del standin.messages[await standin.say(1, "gone", group=GROUP, mention=True)]
    async with running(standin, store):
        [sent] = await standin.replies(GROUP, 1)
    assert (sent.text, sent.reply_to) == ("echo: gone", None)


async def test_a_backlog_of_more_than_one_poll_is_answered_in_order(standin, store):
    users = range(1, 41)
    for turn in range(3):
        for user in users:
            await standin.say(user, f"{user}.{turn}")
    async with running(standin, store):
        for user in users:
            assert await standin.texts(user, 3) == [f"echo: {user}.{turn}" for turn in range(3)]
