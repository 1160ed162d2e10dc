"""A group's own bot: its name, when it speaks and whom it pings. On both platforms and stores."""

from dataclasses import replace

import pytest

from bots.locales import say
from engine.monitoring.metrics import store_metrics
from engine.queue.faq import BookQuestions
from engine.queue.messages import ChatKey, Message
from engine.queue.switch import WORKERS, Heartbeat
from engine.queue.taught import TaughtAnswers
from engine.replies.responder import Answer
from tests.standins.discord_payloads import person_id
from tests.support.running import ADMIN

GROUP = 50
DOGS, TERRACE = "Are dogs allowed?", "On the terrace."


@pytest.fixture(autouse=True)
async def taught(either_store, store, monkeypatch):
    monkeypatch.setenv("BACKCHAT_DISCORD_MESSAGE_CONTENT", "true")
    await TaughtAnswers(store).teach(DOGS, TERRACE)


async def history(app, store):
    """Only once no worker is running."""
    chat = ChatKey.parse(app.room(GROUP))
    await store.accept([Message(chat=chat, id="peek", author="x:1", text="peek", at=0)])
    (job,) = await store.claim(1)
    return [(exchange.author, exchange.said) for exchange in job.history]


async def test_with_questions_it_speaks_only_when_addressed_or_sure(app, start_with_model, store):
    async with start_with_model(user_rate=4, chat_rate=1):
        await app.run(ADMIN, "settings", "trigger questions", GROUP)
        for chatter in ["lovely weather", "Are you a bot?", "who is coming tonight?"]:
            await app.say(1, chatter, group=GROUP)
        asked = await app.say(1, DOGS, group=GROUP)
        await app.say(1, "beyond the limit for chatter", group=GROUP)
        await app.say(1, "Say red", group=GROUP, mention=True)
        _, sure, addressed = await app.replies(GROUP, 3)
    assert (sure.text, sure.reply_to, addressed.text[:4]) == (TERRACE, asked, "Ahoy")
    assert len(app.sent[GROUP]) == 3
    counts = await store.counts()
    assert (counts["received"], counts["answered"], counts["ignored"]) == (5, 2, 3)
    samples = [sample for family in await store_metrics(store) for sample in family.samples]
    replies = {s.labels["source"]: s.value for s in samples if s.name == "backchat_replies_total"}
    assert replies == {"book": 1, "model": 1, "bank": 0, "unsure": 0, "care": 0}
    assert [said for _, said in await history(app, store)] == [DOGS, "Say red"]


async def test_chatter_draws_no_notice_when_the_model_fails_on_it(app, start_with_model, store):
    def fail(batch):
        if any("poison" in request.turns[-1] for request in batch):
            raise ValueError

    async with start_with_model(fail, trigger="questions"):
        await app.say(1, "poison", group=GROUP)
        assert await app.ask(1, DOGS, GROUP) == TERRACE
    assert len(app.sent[GROUP]) == 1


async def test_chatter_leaves_room_in_the_queue_and_is_not_kept_for_no_worker(app, start, store):
    store.limits = replace(store.limits, chat_queue=4)
    async with start(None, trigger="questions"):
        await app.say(1, "with no worker", group=GROUP)
        await app.run(1, "id")
        beat = Heartbeat(device="cpu", checkpoints=[]).model_dump_json()
        await store.put(WORKERS, "slow", beat)
        for number in range(6):
            await app.say(1, f"chatter {number}", group=GROUP)
        await app.say(2, "for the bot", group=GROUP, mention=True)
        await app.run(1, "id")
        (job,) = await store.claim(1)
        await store.put(WORKERS, "slow", None)
    assert [m.text for m in job.messages] == ["chatter 0", "chatter 1", "for the bot"]
    assert (app.sent[GROUP], app.typing) == ([], [])


async def test_its_name_is_a_mention_and_is_in_its_welcome(app, start):
    async with start(name="小茶"):
        await app.say(1, "奶茶好喝", group=GROUP)
        await app.say(1, "请问小茶在吗", group=GROUP)
        assert await app.texts(GROUP, 1) == ["echo: 请问小茶在吗"]
        assert "I'm 小茶" in await app.run(2, "start")
    async with start(greeting="Welcome to {the} café!\nAsk away."):
        assert await app.run(2, "start") == "Welcome to {the} café!\nAsk away."


async def test_a_mention_in_a_reply_answers_the_question(app, start_with_model, store):
    async with start_with_model(name="Mocha"):
        asked = await app.say(1, DOGS, group=GROUP)
        for text, mention in [("", True), ("Mocha, can you help?", False), ("you'd know", True)]:
            said = app.say(2, text, group=GROUP, reply_to=asked, mention=mention)
            assert (await app.answer_to(GROUP, said)).text == TERRACE
        await app.run(1, "forget")
    assert await history(app, store) == [(app.author(2), "you'd know")]


async def test_only_the_operators_text_pings_and_never_everyone(app, start_with_model, store):
    anna = {"telegram": "@anna", "discord": f"<@{person_id(7)}>"}[app.name]
    text = f"Ask {anna}, not @everyone or <@&{person_id(8)}>"
    await TaughtAnswers(store).teach("Who takes bookings?", text)
    await BookQuestions(store).publish([f"Is {anna} in?"])

    def parrot(batch):
        return [Answer(text, "model")] if batch[0].turns[-1] == "Repeat" else None

    def pinged():
        if app.name == "discord":
            return app.pings
        sent = [app.messages[each.id] for each in app.sent[GROUP]]
        marked = [(m["text"], e) for m in sent for e in m.get("entities", ())]
        return [t[e["offset"] :][: e["length"]] for t, e in marked if e["type"] == "mention"]

    async with start_with_model(parrot, greeting=text):
        await app.ask(1, "Repeat", GROUP)
        await app.run(1, "faq", group=GROUP)
        assert pinged() == []
        await app.ask(1, "Who takes bookings?", GROUP)
        await app.run(1, "start", group=GROUP)
        assert pinged() == [anna, anna]


async def test_a_confirmed_guess_leaves_missed(app, start_with_model, store):
    def guess(batch):
        if batch[0].turns[-1] == "yes":
            return [Answer(TERRACE, "book", confirms=True)]
        return [Answer(f"Did you mean: {DOGS}", "unsure", missed=True)]

    async with start_with_model(guess):
        await app.ask(1, "pets?", GROUP)
        assert "pets?" in await app.run(ADMIN, "missed")
        await app.ask(1, "yes", GROUP)
        assert await app.run(ADMIN, "missed") == say("en", "missed_none")
    assert await history(app, store) == [(app.author(1), "pets?")]


async def test_a_persons_words_from_before_a_silence_still_reach_the_responder(
    app, start_with_model
):
    seen = []
    async with start_with_model(seen.extend, silence_hours=1e-9):
        await app.ask(1, "I'm Priya", GROUP)
        await app.ask(2, "I'm Tom", GROUP)
        await app.ask(1, "Who am I?", GROUP)
    assert (seen[-1].turns, seen[-1].said_before) == (["Who am I?"], ["I'm Priya"])


async def test_it_matches_by_meaning_and_lists_what_it_lacks(app, start_with_model):
    refund = "How do I get a refund?"
    async with start_with_model(name="Mocha", unsure="Ask Anna.", trigger="questions"):
        await app.say(1, refund, group=GROUP)
        for text in ("Hello all! can i bring my dog?", "Mocha, 可以帶狗嗎？"):
            assert (await app.answer_to(GROUP, app.say(1, text, group=GROUP))).text == TERRACE
        assert len(app.sent[GROUP]) == 2
        assert await app.ask(2, refund) == "Ask Anna."
        assert refund in await app.run(ADMIN, "missed")
        await app.run(2, "forget")
        assert refund not in await app.run(ADMIN, "missed")


async def test_it_knows_each_persons_name_while_history_does(app, start_with_model):
    def ask(person, text):
        return app.answer_to(GROUP, app.say(person, text, group=GROUP, mention=True))

    async with start_with_model():
        await ask(1, "I'm Priya")
        await ask(2, "我叫小林")
        await ask(1, "I'm tired")
        assert "Priya" in (await ask(1, "what's my name?")).text
        await app.run(1, "forget")
        assert "don't know" in (await ask(1, "what's my name?")).text
        assert "小林" in (await ask(2, "我叫什么名字？")).text
