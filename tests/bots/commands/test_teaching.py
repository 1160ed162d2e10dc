"""/teach, /unteach, /faq and /missed, on both platforms and both stores."""

import time
from dataclasses import replace

import pytest

from bots.locales import say
from engine.queue import taught
from engine.queue.faq import BookQuestions
from engine.queue.messages import Commit, Exchange
from engine.queue.store.base import WORK
from engine.queue.taught import TaughtAnswers
from tests.standins.discord import DiscordStandIn
from tests.support.running import ADMIN, eventually

GROUP, OTHER = 50, 51
DOGS, WIFI = "Are dogs allowed?", "What is the wifi password?"
pytestmark = pytest.mark.usefixtures("either_store")


def listed(text):
    return [line.removeprefix("• ") for line in text.splitlines() if line.startswith("• ")]


async def test_an_answer_holds_where_it_was_taught_and_outlasts_a_restart(app, start_with_model):
    async with start_with_model():
        assert "every chat" in await app.run(ADMIN, "teach", f"{DOGS} => On the terrace.")
        assert "this group" in await app.run(ADMIN, "teach", f"{WIFI}=》beans_4_*all*", GROUP)
        assert await app.ask(1, WIFI, GROUP) == "beans_4_*all*"
        assert "beans" not in await app.ask(1, WIFI, OTHER) + await app.ask(1, WIFI)
        await app.run(ADMIN, "teach", "are dogs allowed => Indoors too => welcome!", GROUP)
    async with start_with_model():
        assert await app.ask(1, DOGS, GROUP) == "Indoors too => welcome!"
        assert await app.ask(1, DOGS, OTHER) == await app.ask(1, DOGS) == "On the terrace."
        assert listed(await app.run(1, "faq", group=GROUP)) == ["are dogs allowed", WIFI]
        assert listed(await app.run(1, "faq", group=OTHER)) == [DOGS]

        assert "dropped" in await app.run(ADMIN, "unteach", DOGS.upper(), GROUP)
        assert await app.ask(2, DOGS, GROUP) == "On the terrace."
        assert await app.run(ADMIN, "unteach", DOGS, GROUP) == say("en", "unteach_everywhere")
        assert app.room(GROUP) in await app.run(ADMIN, "unteach", WIFI)
        await app.run(ADMIN, "unteach", DOGS)
        assert "terrace" not in await app.ask(2, DOGS)
        assert "Replies: 5 from the book" in await app.run(ADMIN, "status")


async def test_a_reply_to_a_question_teaches_and_unteaches_it(app, start, store):
    async def reply(text, to):
        said = app.say(ADMIN, text, group=GROUP, reply_to=to, mention=True)
        return (await app.answer_to(GROUP, said)).text

    async with start():
        await app.ask(1, "warm up", GROUP)
        asked = await app.say(1, "几点\n开门？", group=GROUP, mention=True)
        _, own = await app.replies(GROUP, 2)
        assert await reply("/teach 八点", own.id) == say("en", "teach_usage")
        await reply("/teach 八点。\n周日九点。", asked)
        (found,) = await TaughtAnswers(store).read()
        assert tuple(dict(found).values()) == ("几点 开门？", "八点。\n周日九点。", app.room(GROUP))
        await reply("/unteach", asked)
        assert await TaughtAnswers(store).read() == []


async def test_a_bad_teach_gets_one_line_and_the_last_good_answer_stays(
    app, start, store, monkeypatch
):
    monkeypatch.setattr(taught, "MOST_ANSWERS", 1)
    causes = {
        "": "Send /teach",
        DOGS: "Send /teach",
        f"{DOGS} =>": "after it",
        "? => No": "after it",
        f"{DOGS} => {'n' * 4001}": "4,000",
        f"{'q' * 301} => No": "300",
        f"{WIFI} => None": "already",
    }
    await BookQuestions(store).publish(["Where are you?"])
    async with start():
        await app.run(ADMIN, "teach", f"{DOGS} => Yes")
        for argument, cause in causes.items():
            (line,) = (await app.run(ADMIN, "teach", argument)).splitlines()
            assert cause in line
        assert await app.run(1, "teach", f"{DOGS} => No") == say("en", "admins_only")
        assert await app.run(ADMIN, "unteach", WIFI) == say("en", "unteach_unknown")
        assert await app.run(ADMIN, "unteach", "where are you") == say("en", "unteach_in_book")
    assert [each.answer for each in await TaughtAnswers(store).read()] == ["Yes"]


async def test_a_groups_answers_go_when_the_bot_is_removed(app, start, store):
    async with start():
        await app.run(ADMIN, "teach", f"{WIFI} => beans", GROUP)
        await app.run(ADMIN, "teach", f"{DOGS} => Yes")
        await app.remove_bot(GROUP)
        await app.ask(1, "after the removal")
    assert [each.question for each in await TaughtAnswers(store).read()] == [DOGS]


async def test_faq_lists_the_workers_book_and_follows_its_file(app, start, start_with_model, home):
    book = home.parent / "book.csv"
    rows = ["When do you open?,From eight until six", "Opening hours,From eight until six"]
    rows += ["几点开门,From eight until six", "Cards?,Yes", "Cash?,Yes", "I want to die,Call 123"]
    book.write_text("\n".join(["question,answer", *rows]), "utf-8")

    async def is_updated():
        return listed(await app.run(ADMIN, "faq")) == [DOGS]

    async with start_with_model(answers=book):
        expected = ["When do you open?", "几点开门", "Cards?", "Cash?"]
        assert listed(await app.run(1, "faq")) == expected
        book.write_text(f"question,answer\n{DOGS},Yes", "utf-8")
        await eventually(is_updated)
    async with start():  # with no worker and no file
        assert await is_updated()


async def test_a_long_faq_comes_in_pages_and_can_be_searched(app, start, store):
    questions = [f"Is there {('tea', 'cake')[n % 2]} number {n}?" for n in range(60)]
    async with start():
        assert await app.run(1, "faq") == say("en", "faq_empty")
        await BookQuestions(store).publish(questions)
        pages = [await app.run(1, "faq", page) for page in ("", "2", "9999")]
        assert [question for page in pages for question in listed(page)] == questions
        assert ["/faq 2" in pages[0], "/faq 3" in pages[1], "/faq" in pages[2]] == [1, 1, 0]
        assert "/faq cake 2" in await app.run(1, "faq", "CAKE")
        assert listed(await app.run(1, "faq", "cake 2")) == questions[1::2][25:]
        assert await app.run(1, "faq", "soup") == say("en", "faq_no_match")


async def miss_questions(store):
    """In place of a worker: it misses whatever does not end in a full stop."""
    while True:
        for job in await store.claim(1):
            said, now = job.messages[0], time.time()
            fields = {"said": said.text, "reply": "?", "missed": not said.text.endswith(".")}
            exchange = Exchange(author=said.author, at=now, **fields)
            await store.commit([Commit(job.ticket, 1, said.reply("?", now, 1), exchange)])
        await store.wait(WORK, 0.05)


async def test_missed_counts_what_is_in_history_and_still_unanswered(app, start, store):
    async def missed(group=None):
        return (await app.run(ADMIN, "missed", group=group)).splitlines()[1:-1]

    async with start(miss_questions):
        await app.ask(1, DOGS, GROUP)
        await app.ask(2, "are DOGS allowed", GROUP)
        await app.ask(2, "Nice day.", GROUP)
        await app.ask(2, "Is my order ready?")
        await app.ask(3, WIFI, OTHER)
        assert await missed(GROUP) == [f"2× {DOGS}"]
        assert await missed() == [f"2× {DOGS}", f"1× {WIFI}", "1× Is my order ready?"]
        await app.run(2, "forget")
        await app.run(ADMIN, "teach", f"{WIFI} => beans", OTHER)
        assert await missed() == [f"1× {DOGS}"]
        store.limits = replace(store.limits, history_seconds=0)
        assert await app.run(ADMIN, "missed") == say("en", "missed_none")


@pytest.mark.parametrize("app", [DiscordStandIn], indirect=True)
async def test_discord_completes_a_taught_question_and_says_when_it_hides_one(app, start):
    async with start():
        asked = await app.say(1, DOGS, group=GROUP)
        for text, phrase in [("/teach Yes", "teach_withheld"), ("any idea?", "withheld")]:
            said = app.say(ADMIN, text, group=GROUP, reply_to=asked, mention=True)
            assert (await app.answer_to(GROUP, said)).text == say("en", phrase)
        for question in (DOGS, WIFI, "dogs " * 30):
            await app.run(ADMIN, "teach", f"{question} => Yes", GROUP)
        assert await app.suggestions(ADMIN, "unteach", "dog", GROUP) == [DOGS]
        assert await app.suggestions(ADMIN, "unteach", "dog", OTHER) == []
