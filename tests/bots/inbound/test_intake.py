"""When the bot speaks and what it remembers, on both platforms."""

import threading

import pytest

from bots.inbound.addressing import should_answer
from bots.locales import say
from bots.outbound import waiting
from bots.platform import Incoming
from engine.queue.messages import ChatKey
from tests.support.running import ADMIN, histories, rows, until

GROUP, OTHER = 50, 51


async def test_a_chosen_channel_has_every_message_answered(app, start, store):
    app.promote(1, GROUP)
    async with start(discord_message_content=True):
        chosen = await app.run(1, "settings", "trigger all", group=GROUP)
        assert chosen == say("en", "chose_trigger_all")
    async with start(discord_message_content=True):
        await app.say(2, "elsewhere", group=OTHER)
        for text in ("@everyone meeting", "/weather", "lunch?"):
            await app.say(2, text, group=GROUP)
        assert (await app.texts(GROUP, 2))[1] == "echo: lunch?"
    assert (await store.counts())["received"] == 1


async def test_interjections_come_with_no_notices(app, start, store):
    async with start(trigger="sometimes", interject_chance=1, user_rate=1):
        for user, text in ((1, "one"), (1, "over the limit"), (2, "two")):
            await app.say(user, text, group=GROUP)
        assert await app.texts(GROUP, 2) == ["echo: one", "echo: two"]


def test_interjections_are_occasional_and_the_same_for_a_repeated_message():
    said = [Incoming(ChatKey("a", "1", "2"), str(n), "a:1", "hi") for n in range(1000)]
    first, again = ([should_answer(i, "sometimes", 0.05) for i in said] for _ in range(2))
    assert first == again
    assert 20 < sum(first) < 90


async def test_a_trigger_that_cannot_work_is_explained_in_the_chat_and_at_start(app, start, caplog):
    app.privacy_mode = True
    advice = say("en", {"telegram": "privacy_mode", "discord": "no_content_intent"}[app.name])
    async with start():
        assert advice in await app.run(ADMIN, "settings", "trigger all", group=GROUP)
        await app.say(1, "unheard", group=GROUP)
        assert await app.run(1, "chat", "heard", group=GROUP) == "echo: heard"
    assert advice not in caplog.text
    async with start():
        await until(lambda: advice in caplog.text)


@pytest.mark.parametrize(("memory", "recalled"), [("shared", "blue"), ("member", "red")])
async def test_group_memory_is_shared_or_per_member(app, start_with_model, memory, recalled):
    async with start_with_model():
        await app.run(ADMIN, "settings", f"memory {memory}", group=GROUP)
        await app.ask(1, "I like red", group=GROUP)
        await app.ask(2, "I like blue", group=GROUP)
        if memory == "member":
            await app.run(2, "reset", group=GROUP)
    heard = []
    async with start_with_model(wrap=lambda batch: heard.extend(batch[0].turns)):
        await app.ask(1, "What do I like", group=GROUP)
    assert heard[-3] == f"I like {recalled}"


async def test_topics_and_direct_chats_have_histories_of_their_own(app, start, store):
    async with start():
        await app.ask(1, "direct")
        for topic in (None, 7, 9):
            await app.say(1, f"in {topic}", group=GROUP, topic=topic, mention=True)
        await app.replies(GROUP, 3)
    assert sorted(histories(store).values()) == [["direct"], ["in 7"], ["in 9"], ["in None"]]


async def test_a_burst_of_short_messages_gets_one_answer(app, start_with_model, store):
    async with start_with_model(burst_seconds=1.5):
        await app.say(1, "Say")
        await until(lambda: rows(store, "SELECT 1 FROM tickets WHERE attempt > 0"))
        await app.say(1, "red")
        assert await app.texts(1, 1) == ["Ahoy red"]


async def test_retry_gives_another_reply_in_place_of_the_first(app, start_with_model, store):
    async with start_with_model():
        assert await app.run(1, "retry") == say("en", "nothing_to_retry")
        replies = [
            await app.ask(1, "Say red"),
            await app.run(1, "retry"),
            await app.run(1, "retry"),
        ]
        await app.ask(2, "Are you a bot?")
        assert await app.run(2, "retry") == say("en", "no_other_answer")
    assert "Ahoy red" == replies[0] != replies[1] != replies[2]
    assert sorted(histories(store).values()) == [["Are you a bot?"], ["Say red"]]
    assert [replies[2]] in histories(store, "reply").values()
    assert await store.counts() == {"received": 6, "answered": 6}


async def test_typing_shows_only_for_a_slow_answer(app, start_with_model, monkeypatch):
    released = threading.Event()

    def hold(batch):
        assert "blue" not in batch[0].turns[-1] or released.wait(30)

    async with start_with_model(wrap=hold):
        monkeypatch.setattr(waiting, "SLOW_SECONDS", 30)
        await app.ask(1, "Say red")
        monkeypatch.setattr(waiting, "SLOW_SECONDS", 0.05)
        await app.say(1, "Say blue", group=GROUP, topic=7, mention=True)
        await until(lambda: app.typing)
        released.set()
        assert await app.texts(GROUP, 1) == ["Ahoy blue"]
    assert set(app.typing) == {(GROUP, 7)}


async def test_with_no_worker_a_chat_is_told_once_and_answered_later(app, start):
    async with start(worker=None, takeover_seconds=1):
        await app.say(1, "你好")
        await app.say(1, "在吗")
        await app.replies(1, 1)
    async with start(worker=None, takeover_seconds=1):
        assert await app.ask(2, "anyone?") == say("en", "away")
    async with start():
        assert await app.texts(1, 3) == [say("zh", "away"), "echo: 你好", "echo: 在吗"]
    assert not app.typing


async def test_the_bots_own_words_follow_the_user_unless_the_chat_has_chosen(app, start):
    async with start():
        await app.ask(1, "你好")
        assert await app.run(1, "reset") == say("zh", "reset")
        assert await app.run(2, "reset") == say("en", "reset")
        await app.run(2, "settings", "language zh")
        assert await app.run(2, "reset") == say("zh", "reset")


async def test_a_long_chat_and_then_a_very_long_message_get_a_reply(app, start_with_model):
    async with start_with_model(user_rate=0):
        for number in range(25):
            await app.ask(1, f"Say red {number}")
        assert (await app.ask(1, "zxqv 𠮷 🦑 " * 450)).strip()
