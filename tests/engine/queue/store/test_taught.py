"""What teaching from the chat needs of both stores."""

from dataclasses import replace

from engine.queue import taught
from engine.queue.taught import Taught, TaughtAnswers
from tests.engine.queue.store.steps import ACCOUNT, answer, chat, converse, message

GROUP = chat(1).room


async def test_an_answer_is_taught_replaced_and_untaught_in_its_own_scope(store):
    book = TaughtAnswers(store)
    assert await book.teach("Are you open?", "Yes") == "added"
    assert await book.teach("Are you open?", "开着", GROUP) == "added"
    assert await book.teach(" are  you OPEN ", "No") == "replaced"
    assert [(t.room, t.answer) for t in await book.read()] == [("", "No"), (GROUP, "开着")]
    assert [await book.unteach("ARE YOU OPEN？") for _ in "ab"] == [True, False]
    for _ in "ab":
        await book.move(GROUP, chat(2).room)
    assert await book.read() == [Taught(question="Are you open?", answer="开着", room=chat(2).room)]


async def test_the_version_changes_with_the_answers_and_with_nothing_else(store):
    book, versions = TaughtAnswers(store), []
    for change in (
        book.version(),
        book.teach("a", "b"),
        book.teach("a", "c"),
        book.unteach("a"),
    ):
        await change
        versions.append(await book.version())
    assert len(set(versions)) == 4
    await book.unteach("a")
    await store.put("blocked", "discord:7", "x")
    assert await book.version() == versions[-1]


async def test_what_is_past_a_limit_is_refused_and_changes_nothing(store, monkeypatch):
    monkeypatch.setattr(taught, "MOST_ANSWERS", 1)
    book = TaughtAnswers(store)
    await book.teach("a", "b")
    tries = [("a", " "), ("a", "x" * 4097), ("q" * 501, "b"), ("c", "d")]
    assert [await book.teach(*pair) for pair in tries] == ["empty", "too_long", "too_long", "full"]
    assert await book.read() == [Taught(question="a", answer="b")]
    assert await book.teach("a", "e") == "replaced"


async def test_missed_questions_are_those_still_in_history(store):
    async def missed(scope):
        return sorted(exchange.said for exchange in await store.missed(scope))

    await converse(store, message(1, '"missed":true'), source="book")
    for where, author in [(1, "me"), ("1:5", "you"), (10, "you")]:
        await converse(store, message(where, f"in {where}?", author), source="unsure", missed=True)
    assert await missed(GROUP) == ["in 1:5?", "in 1?"]
    await store.forget("me")
    assert await missed(ACCOUNT) == ["in 10?", "in 1:5?"]
    assert await store.sources() == {"book": 1, "unsure": 3}
    assert await store.counts() == {"received": 4, "answered": 4}


async def test_missed_questions_are_found_in_any_number_of_chats(store):
    store.limits = replace(store.limits, bot_queue=999)
    await store.accept([message(n, "why?") for n in range(450)])
    await store.commit([answer(job, missed=True) for job in await store.claim(450)])
    assert len(await store.missed(ACCOUNT)) == 450
    assert len(await store.rooms(ACCOUNT)) == 450
    assert await store.rooms("discord:10") == set()
