"""How replies look on Discord, and what becomes of those that it does not take."""

import asyncio

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bots.discord.adapter import Discord, escape
from bots.platform import SendLater, Undeliverable
from engine.queue.messages import ChatKey, Reply
from tests.standins.discord_fixtures import (  # noqa: F401
    bot_fixture,
    discord_fixture,
    settings_fixture,
)
from tests.standins.discord_payloads import BOT, Place, clickable, displayed
from tests.standins.discord_rest import Fault
from tests.support.running import until

MARKUP = [
    "**bold** _it_ ~~gone~~ ||spoiler|| `code` \\*",
    "[a *link*](https://example.org/a_b_c)",
    "<@1> <#2> <t:3> :smile:",
    "# heading\n  - bullet\n> quote\n-# small\n7. seven",
]


def reply(name="busy1", chat=1):
    key = ChatKey("discord", str(BOT), Place(chat, direct=True).id)
    return Reply(chat=key, id=name, author="discord:1", text="hi", at=0)


@pytest.fixture
async def platform(discord, settings):
    """Logged in but not listening, with the direct chats of people 1 and 2 open."""
    await discord.say(1, "hi")
    await discord.say(2, "hi")
    platform = Discord(settings)
    async with platform.connect():
        yield platform


@pytest.mark.parametrize("text", MARKUP)
def test_markup_shows_as_typed_only_because_it_is_escaped(text):
    assert displayed(text) != text
    assert displayed(escape(text)) == text


@given(st.lists(st.sampled_from([*"\\*_~|`[]()<>@#-:.1a \n", "http://", "你"])).map("".join))
@example("http://a\\_b")
def test_any_text_shows_as_typed(text):
    assert displayed(escape(text)) == text


@pytest.mark.parametrize("around", ["{}", "See {}.", "*a* ({}), b", "请看{}。"])
def test_a_link_stays_clickable(around):
    link = "https://example.org/a_b_c?d=e#f"
    text = around.format(link)
    assert (clickable(escape(text)), displayed(escape(text))) == ([link], text)


@pytest.mark.parametrize("text", ["!ban someone", " $give 100", "/kick", "m!play this"])
def test_a_reply_does_not_start_like_another_bots_command(text):
    assert not escape(text).strip().startswith(text.strip()[:2])
    assert displayed(escape(text)) == text


async def test_a_reply_pings_nobody_and_unfurls_nothing(discord, bot):
    text = "@everyone <@&123456789012345678> https://example.org/a_b *hi*"
    async with bot():
        await discord.say(1, text, group=50, mention=True)
        await discord.command(1, "chat", text, group=50)
        assert await discord.texts(50, 2) == [f"echo: {text}"] * 2
    assert discord.pings == discord.unfurled == []


@pytest.mark.parametrize("text", ["*" * 1500, "😀" * 1500], ids=["stars", "emoji"])
async def test_all_of_a_long_reply_arrives(discord, bot, text):
    async with bot():
        asked = await discord.say(1, text, group=50, mention=True)
        await discord.command(1, "chat", text)
        in_channel, by_command = await discord.replies(50, 2), await discord.replies(1, 2)
    for parts in (in_channel, by_command):
        assert "".join(part.text for part in parts) == f"echo: {text}"
    assert [part.reply_to for part in in_channel] == [asked, None]


async def test_a_reply_survives_a_deleted_target_and_a_missing_permission(discord, bot):
    async with bot(worker=None):
        deleted = await discord.say(1, "gone", group=50, mention=True)
        await discord.say(1, "/id")
        await discord.replies(1, 1)
    discord.delete(deleted)
    async with bot():
        await discord.replies(50, 1)
        discord.server.may_read_history = False
        await discord.say(1, "blind", group=50, mention=True)
        answers = await discord.replies(50, 2)
    assert [(a.text, a.reply_to) for a in answers] == [("echo: gone", None), ("echo: blind", None)]


async def test_a_send_whose_answer_is_lost_shows_once(discord, bot):
    discord.rest.faults["send"].append(Fault(done=True))
    discord.rest.faults["answer"].append(Fault(503, done=True))
    async with bot():
        await discord.say(1, "one")
        await discord.command(1, "chat", "two")
        await discord.say(1, "three")
        assert await discord.texts(1, 3) == ["echo: one", "echo: two", "echo: three"]
    assert (len(discord.rest.calls["send"]), len(discord.rest.calls["answer"])) == (3, 2)


async def test_the_nonce_tells_chats_replies_and_parts_apart(discord, platform):
    for sent, part in [(reply(), 0), (reply(), 1), (reply("7"), 0), (reply(chat=2), 0)] * 2:
        await platform.send(sent, "hi", part)
    assert (len(discord.sent[1]), len(discord.sent[2])) == (3, 1)


@pytest.mark.parametrize(
    "fault", [Fault(403, 50013), Fault(403, 50007), Fault(404, 10003), Fault(400, 200000)], ids=str
)
async def test_a_refusal_is_final(discord, platform, fault):
    discord.rest.faults["send"].append(fault)
    with pytest.raises(Undeliverable, match=str(fault.code)):
        await platform.send(reply(), "hi", 0)
    assert len(discord.rest.calls["send"]) == 1


@pytest.mark.parametrize(
    "fault", [Fault(), Fault(503), Fault(401), Fault(429, retry_after=45)], ids=str
)
async def test_a_passing_fault_is_tried_later(discord, platform, fault):
    discord.rest.faults["send"].append(fault)
    with pytest.raises(SendLater) as raised:
        await platform.send(reply(), "hi", 0)
    assert raised.value.seconds == fault.retry_after


async def test_a_send_cancelled_during_a_global_limit_blocks_no_other(discord, platform):
    discord.rest.faults["send"].append(Fault(429, retry_after=25, everywhere=True))
    limited = asyncio.create_task(platform.send(reply(), "hi", 0))
    await until(lambda: not platform._client.http._global_over.is_set())
    limited.cancel()
    await asyncio.wait_for(platform.send(reply(chat=2), "hi", 0), 20)
    assert await discord.texts(2, 1) == ["hi"]
