"""What the bot answers on Discord, through the real library."""

import logging

from bots.commands.table import COMMANDS
from bots.discord import slash
from bots.locales import say
from tests.standins import discord_payloads as payloads
from tests.standins.discord import TOKEN
from tests.standins.discord_fixtures import (  # noqa: F401
    bot_fixture,
    discord_fixture,
    settings_fixture,
)
from tests.standins.discord_payloads import APPLICATION, BOT, Place
from tests.standins.discord_rest import Fault
from tests.support.running import until


async def test_direct_messages_channels_and_threads_are_answered_in_place(discord, bot):
    async with bot():
        await discord.say(1, "你好 😀")
        (direct,) = await discord.replies(1, 1)
        asked = {
            topic: await discord.say(1, f"in {topic}", group=50, topic=topic, mention=True)
            for topic in (None, 7, 9)
        }
        answers = await discord.replies(50, 3)
    assert (direct.text, direct.reply_to) == ("echo: 你好 😀", None)
    assert {(sent.topic, sent.text, sent.reply_to) for sent in answers} == {
        (topic, f"echo: in {topic}", message) for topic, message in asked.items()
    }


async def test_a_thread_is_its_own_conversation_in_its_parents_room(discord, bot, store):
    async with bot(worker=None):
        await discord.say(1, "direct")
        await discord.say(1, "channel", group=50, mention=True)
        await discord.say(1, f"a <@!{BOT}> thread", group=50, topic=7)
        await discord.command(1, "id", group=50, topic=7)
        (told,) = await discord.replies(50, 1)
    room = f"discord:{BOT}:{Place(50).id}"
    assert (told.topic, told.text) == (7, say("en", "id", author=discord.author(1), room=room))
    assert {str(job.chat): job.messages[0].text for job in await store.claim(9)} == {
        f"discord:{BOT}:{Place(1, direct=True).id}::": "direct",
        f"{room}::": "channel",
        f"{room}:{Place(50, 7).id}:": "a thread",
    }


async def test_a_reply_to_the_bot_is_answered_if_discord_shows_its_text(discord, bot):
    async with bot():
        await discord.say(1, "one", group=50, mention=True)
        (first,) = await discord.replies(50, 1)
        await discord.say(2, "withheld", group=50, reply_to=first.id, ping=False)
        await discord.say(2, "two", group=50, reply_to=first.id)
        assert await discord.texts(50, 2) == ["echo: one", "echo: two"]


async def test_what_is_not_meant_for_the_bot_is_neither_answered_nor_stored(discord, bot, store):
    other_bot, sticker = payloads.user(77, bot=True), {"id": "1", "name": "a", "format_type": 1}
    async with bot():
        lunch = await discord.say(1, "lunch?", group=50)
        await discord.edit(lunch, f"<@{BOT}> lunch?")
        await discord.edit(await discord.say(1, "hi", type=6), "edited")
        await discord.say(2, "yes", group=50, reply_to=lunch)
        await discord.say(1, "@everyone meeting", group=50)
        await discord.say(1, f"<@{BOT}1> hi", group=50)
        await discord.say(1, "/help", group=50)
        await discord.say(1, "", group=50, sticker_items=[sticker])
        await discord.say(1, "beep", group=50, mention=True, author=other_bot)
        await discord.say(1, "hook", group=50, mention=True, webhook_id="5")
        await discord.say(1, "pinned", group=50, mention=True, type=6)
        await discord.say(1, "last", group=50, mention=True)
        await discord.say(1, "last")
        assert await discord.texts(50, 1) == await discord.texts(1, 1) == ["echo: last"]
    assert (await store.counts())["received"] == 2


async def test_attachments_stickers_and_a_bare_mention_are_empty_text(discord, bot):
    picture = {"id": "1", "size": 1, "filename": "a.png", "url": "", "proxy_url": ""}
    async with bot():
        await discord.say(1, "", attachments=[picture])
        await discord.say(1, "", group=50, mention=True)
        (first,) = await discord.replies(50, 1)
        sticker = {"id": "1", "name": "wave", "format_type": 1}
        await discord.say(1, "", group=50, reply_to=first.id, sticker_items=[sticker])
        told = await discord.texts(1, 1) + await discord.texts(50, 2)
    assert told == [say("en", "no_text")] * 3


async def test_many_chats_each_keep_their_order(discord, bot):
    people, turns = range(1, 11), range(10)
    async with bot():
        for turn in turns:
            for person in people:
                await discord.say(person, f"{person} {turn}")
        for person in people:
            assert await discord.texts(person, 10) == [f"echo: {person} {n}" for n in turns]


async def test_every_command_is_registered_in_both_languages(discord, bot):
    async with bot():
        await until(lambda: discord.commands)
    assert discord.commands.keys() == COMMANDS.keys()
    for name, command in COMMANDS.items():
        registered = discord.commands[name]
        assert registered["description"] == command.about("en")
        assert registered["description_localizations"]["zh-CN"] == command.about("zh")


async def test_a_slash_command_is_answered_through_its_interaction(discord, bot):
    async with bot():
        await discord.command(1, "chat", "hello there", group=50)
        await discord.command(1, "reset", locale="zh-CN")
        await discord.command(2, "models")
        await discord.command(9, "default")
        assert await discord.texts(50, 1) == ["echo: hello there"]
        assert await discord.texts(1, 1) == [say("zh", "reset")]
        assert await discord.texts(2, 1) == [say("en", "admins_only")]
        assert await discord.texts(9, 1) == [say("en", "default_usage")]
    assert {interaction.state for interaction in discord.interactions.values()} == {"answered"}
    assert not discord.rest.calls["send"]


async def test_a_message_does_not_overtake_a_command_that_is_slow_to_defer(discord, bot):
    discord.rest.faults["defer"].append(Fault(429, retry_after=0.2))
    async with bot():
        token = await discord.command(1, "chat", "first")
        await discord.say(1, "second")
        assert await discord.texts(1, 2) == ["echo: first", "echo: second"]
    assert discord.interactions[token].state == "answered"


async def test_a_command_that_could_not_be_deferred_is_answered_in_the_channel(discord, bot):
    discord.rest.faults["defer"].append(Fault(404, 10062))
    async with bot():
        await discord.command(1, "chat", "late", group=50)
        assert await discord.texts(50, 1) == ["echo: late"]


async def test_an_answer_outlives_a_restart_and_the_interactions_token(discord, bot):
    async with bot(worker=None):
        fresh = discord.interactions[await discord.command(1, "chat", "fresh")]
        old = discord.interactions[await discord.command(2, "chat", "old")]
        await until(lambda: fresh.state == old.state == "thinking")
    old.state = "expired"
    async with bot():
        assert await discord.texts(1, 1) == ["echo: fresh"]
        assert await discord.texts(2, 1) == ["echo: old"]
    assert fresh.state == "answered"


async def test_only_a_placeholder_that_gets_no_answer_is_removed(discord, bot, monkeypatch):
    monkeypatch.setattr(slash, "PLACEHOLDER_SECONDS", 0.05)
    async with bot(worker=None):
        erased = discord.interactions[await discord.command(1, "chat", "erase me")]
        await until(lambda: erased.state == "deleted")
        monkeypatch.setattr(slash, "PLACEHOLDER_SECONDS", 600)
        answered = discord.interactions[await discord.command(1, "reset")]
        await discord.replies(1, 1)
    assert answered.state == "answered"


async def test_typed_commands_work_even_if_registering_fails(discord, bot, caplog):
    discord.rest.faults["sync"].append(Fault(403, 50001))
    async with bot():
        await discord.say(1, "/reset")
        await discord.say(1, "/CHAT hi", group=50, mention=True)
        assert await discord.texts(1, 1) == [say("en", "reset")]
        assert await discord.texts(50, 1) == ["echo: hi"]
        await until(lambda: "Cannot register the slash commands" in caplog.text)


async def test_the_log_has_the_invite_link_and_no_text_or_token(discord, bot, caplog, monkeypatch):
    for once_a_process in ("warn_nacl", "warn_dave"):
        monkeypatch.setattr(f"discord.VoiceClient.{once_a_process}", True)
    caplog.set_level(logging.DEBUG)
    discord.rest.faults["answer"] += [Fault(429, retry_after=0.01), Fault(503)]
    async with bot():
        token = await discord.command(1, "chat", "xylophone")
        await discord.say(1, "xylophone")
        await discord.replies(1, 2)
    for secret in (TOKEN, token, "xylophone", "voice"):
        assert secret not in caplog.text
    assert caplog.text.count(f"/oauth2/authorize?client_id={APPLICATION}&") == 1


async def test_an_event_that_cannot_be_read_stops_nothing(discord, bot, caplog):
    async with bot():
        await discord.run(1, "id")
        # Left in a server by another program that had this bot's token.
        roll = {"id": "1", "name": "roll", "type": 1}
        roll["options"] = [{"name": "sides", "type": 4, "value": 6}]
        event = payloads.interaction(1, "token", Place(1, direct=True), 1, roll, "en-US", [])
        await discord.gateway.dispatch("INTERACTION_CREATE", {**event, "type": 2})
        await discord.say(1, "words-for-no-log", type="words-for-no-log", attachments=[{}])
        assert await discord.ask(1, "next") == "echo: next"
    assert "Skipped Discord's MESSAGE_CREATE" in caplog.text
    assert "words-for-no-log" not in caplog.text
