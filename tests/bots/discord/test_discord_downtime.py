"""What is said or removed while no process is connected, whether its session lasts or not."""

import time

import pytest

from bots.discord import gateway, lookups, reader
from bots.discord.progress import Position, snowflake
from bots.locales import say
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_payloads import BOT, BOT_ROLE, Place
from tests.standins.discord_rest import Fault
from tests.support.running import ADMIN, histories, until

GROUP, OTHER = 50, 51
pytestmark = pytest.mark.parametrize("app", [DiscordStandIn], ids=[""], indirect=True)


async def lapse(app):
    await app.gateway.drop(resumable=False)


@pytest.fixture(params=["resumed", "lapsed", "partly replayed"])
def end_downtime(request, app):
    async def end():
        if request.param == "lapsed":
            await lapse(app)
        elif request.param == "partly replayed":
            for session in app.gateway.sessions.values():
                session.discard_events()

    end.kind = request.param
    return end


both = pytest.mark.parametrize("end_downtime", ["resumed", "lapsed"], indirect=True)


async def mention(app, user, text, group=GROUP, topic=None):
    return await app.say(user, text, group=group, topic=topic, mention=True)


async def test_all_that_was_said_is_answered_once_and_in_order(app, start, store, end_downtime):
    async def say_everywhere(text):
        await app.say(1, text)
        await mention(app, 2, text)
        await mention(app, 3, text, OTHER, topic=7)

    async with start():
        await say_everywhere("before")
        for chat in (1, GROUP, OTHER):
            await app.replies(chat, 1)
    await say_everywhere("during")
    await app.say(2, "not for the bot", group=GROUP)
    await end_downtime()
    async with start():
        await say_everywhere("after")
        for chat in (1, GROUP, OTHER):
            assert await app.texts(chat, 3) == ["echo: before", "echo: during", "echo: after"]
    assert list(histories(store).values()) == [["before", "during", "after"]] * 3
    assert {sent.topic for sent in app.sent[OTHER]} == {7}
    assert app.gateway.identifies == 1 + (end_downtime.kind == "lapsed")


async def test_a_chat_in_which_nobody_writes_again_is_caught_up_too(app, start, end_downtime):
    async with start():
        await app.ask(1, "before")
    await app.say(1, "during")
    await end_downtime()
    async with start():
        assert (await app.texts(1, 2))[1] == "echo: during"


async def test_a_resumed_session_brings_strangers_and_slash_commands(app, start):
    async with start():
        await app.run(1, "id")
    await app.say(2, "stranger")
    app.interactions[await app.command(3, "chat", "slash", group=GROUP)].at -= 60
    async with start():
        assert await app.texts(2, 1) + await app.texts(GROUP, 1) == [
            "echo: stranger",
            "echo: slash",
        ]


async def test_without_it_a_stranger_is_heard_once_they_write_again(app, start):
    async with start():
        await app.run(1, "id")
    await app.say(2, "first")
    await lapse(app)
    async with start():
        await app.say(2, "second")
        assert await app.texts(2, 2) == ["echo: first", "echo: second"]


@both
async def test_new_channels_roles_and_rights_are_known(app, start, end_downtime):
    app.roles[2].append(77)
    app.promote(3, GROUP)
    async with start(discord_message_content=True):
        await app.run(ADMIN, "block", "<@&77>")
    await mention(app, 2, "blocked")
    await app.say(4, f"<@&{BOT_ROLE}> by role", group=OTHER, topic=7)
    await mention(app, 3, "/settings language zh", topic=8)
    app.server.former_members.add(4)
    await end_downtime()
    async with start(discord_message_content=True):
        assert [(s.text, s.topic) for s in await app.replies(OTHER, 1)] == [("echo: by role", 7)]
        assert await app.texts(GROUP, 1) == [say("en", "chose_language_zh")]
    assert len(app.sent[GROUP]) == 1


async def test_a_long_history_is_read_page_by_page_back_to_the_deadline(
    app, start, store, monkeypatch
):
    monkeypatch.setattr(lookups, "_PAGE", 4)
    position = Position(began=snowflake(time.time() - 86_400))
    await store.put("discord-progress", str(BOT), position.model_dump_json())
    await say_earlier(app, 4000, "too old")
    for number in range(10):
        await say_earlier(app, 3000 - number, str(number))
    async with start():
        assert await app.texts(GROUP, 10) == [f"echo: {number}" for number in range(10)]


async def say_earlier(app, seconds, text):
    app.ids.now = lambda: time.time() - seconds
    await mention(app, 1, text)
    app.ids.now = time.time


async def test_a_first_start_answers_nothing_that_is_older(app, start):
    await say_earlier(app, 60, "for another installation")
    async with start():
        assert await app.ask(1, "new", group=GROUP) == "echo: new"


async def test_a_process_that_stops_while_catching_up_leaves_the_rest_to_the_next(
    app, start, monkeypatch
):
    async with start():
        await app.ask(1, "before")
    await app.say(1, "direct")
    await mention(app, 1, "channel")
    await lapse(app)
    with monkeypatch.context() as patch:
        patch.setattr(reader, "_CHECK_SECONDS", 600)
        async with start():
            await app.ask(2, "live")
    async with start():
        assert (await app.texts(1, 2))[1] == "echo: direct"
        assert await app.texts(GROUP, 1) == ["echo: channel"]


async def test_history_that_keeps_failing_holds_nobody_up_and_is_read_later(
    app, start, monkeypatch, caplog
):
    monkeypatch.setattr(lookups, "_ATTEMPTS", 1)
    monkeypatch.setattr(reader, "_AFTER_FAULT_SECONDS", 0)
    async with start():
        await app.ask(1, "before")
    await app.say(1, "during")
    await lapse(app)
    app.rest.faults["history"] += [Fault(503)] * 1000
    async with start():
        assert await app.ask(1, "after") == "echo: after"
        app.rest.faults["history"].clear()
        assert (await app.texts(1, 3))[2] == "echo: during"
    assert caplog.text.count("Cannot read channel") == 1


async def test_catching_up_keeps_under_the_rate_limit(app, start):
    async with start():
        await app.run(1, "id")
    for group in range(100, 145):
        await mention(app, group, "hi", group)
    await lapse(app)
    app.rest.flood_control = True
    async with start(pacing=True):
        await until(lambda: all(app.sent[group] for group in range(100, 145)))
    # One that was refused would have been repeated. The direct chat is read at each start.
    assert [len(app.rest.calls[name]) for name in ("history", "get_member")] == [47, 45]


async def test_what_was_said_before_forget_is_not_fetched_after_it(app, start, store):
    async with start():
        await app.run(1, "id")
    await mention(app, 1, "secret")
    await mention(app, 2, "other")
    await app.say(1, "/forget")
    await lapse(app)
    async with start():
        assert await app.texts(GROUP, 1) == ["echo: other"]
    assert list(histories(store).values()) == [["other"]]


async def test_a_server_outage_is_caught_up(app, start):
    async with start():
        await app.ask(1, "before", group=GROUP)
        await app.remove_bot(GROUP, unavailable=True)
        sessions, app.gateway.sessions = app.gateway.sessions, {}
        await mention(app, 1, "during")
        app.gateway.sessions = sessions
        await app.gateway.dispatch("GUILD_CREATE", app.server.listed())
        assert (await app.texts(GROUP, 2))[1] == "echo: during"


async def test_a_session_whose_host_is_gone_is_replaced(app, start, monkeypatch):
    monkeypatch.setattr(gateway, "_FIRST_RESUME_ATTEMPTS", 2)
    async with start():
        await app.ask(1, "before")
    await app.say(1, "during")
    app.gateway.refusals = 2
    async with start():
        assert (await app.texts(1, 2))[1] == "echo: during"
    assert (app.gateway.identifies, app.gateway.resumes) == (2, 0)


async def test_a_session_is_not_resumed_with_other_intents(app, start):
    async with start():
        await app.ask(1, "before")
    async with start(trigger="all"):
        await app.say(1, "unprompted", group=GROUP)
        assert await app.texts(GROUP, 1) == ["echo: unprompted"]


async def talk_in_channels_and_threads(app, start):
    async with start():
        await app.ask(1, "direct")
        await app.run(ADMIN, "settings", "language zh", group=GROUP)
        for group, topic in ((GROUP, None), (GROUP, 7), (GROUP, 8), (OTHER, None), (OTHER, 7)):
            await app.answer_to(group, mention(app, 1, f"{group} {topic}", group, topic))


@both
async def test_a_server_that_removed_the_bot_is_erased(app, start, store, end_downtime):
    await talk_in_channels_and_threads(app, start)
    await app.remove_bot(GROUP)
    await end_downtime()
    async with start():
        await app.run(1, "id")
    assert list(histories(store).values()) == [["direct"]]
    assert not await store.read("preferences")


@both
async def test_so_is_a_deleted_channel_or_thread_but_no_archived_one(
    app, start, store, end_downtime
):
    await talk_in_channels_and_threads(app, start)
    await app.delete_channel(OTHER)
    await app.delete_channel(GROUP, 7)
    app.server.archived.add(Place(GROUP, 8))
    await end_downtime()
    async with start():
        await until(lambda: len(histories(store)) == 3)
    assert sorted(histories(store).values()) == [["50 8"], ["50 None"], ["direct"]]


async def test_a_store_without_places_loses_its_servers_text_too(app, start, store):
    await talk_in_channels_and_threads(app, start)
    for table in (f"discord-places:{BOT}", "discord-progress"):
        for key in await store.read(table):
            await store.put(table, key, None)
    await app.remove_bot(GROUP)
    async with start():
        await until(lambda: list(histories(store).values()) == [["direct"]])


async def test_a_direct_chat_whose_place_a_crash_has_cost_is_caught_up(app, start, store):
    async with start():
        await app.ask(1, "before")
    await store.put(f"discord-places:{BOT}", Place(1, direct=True).id, None)
    await app.say(1, "during")
    await lapse(app)
    app.rest.faults["get_channel"].extend([Fault(429, retry_after=0.3)])  # until after READY
    async with start():
        assert await app.texts(1, 2) == ["echo: before", "echo: during"]
