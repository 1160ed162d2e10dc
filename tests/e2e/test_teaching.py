"""Teaching across real processes: other hosts' workers, the terminal, and the export."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backchat.cli.answers import as_book
from engine.queue.store import open_store
from engine.queue.switch import ModelSelector
from engine.queue.taught import Taught, TaughtAnswers
from engine.replies.book.entry import Entry
from engine.replies.book.reader import read_book
from engine.replies.book.yaml_rows import yaml_rows
from engine.settings import Settings
from tests.standins.telegram import TelegramStandIn
from tests.support.command import backchat, one_line_error, started
from tests.support.running import ADMIN, eventually

DOGS, WIFI, ROOM = "Are dogs allowed?", "What is the wifi password?", "telegram:1:-2"


@pytest.fixture
async def taught(store):
    answers = TaughtAnswers(store)
    await answers.teach(DOGS, "=Yes: we're #1")
    await answers.teach(WIFI, "beans", ROOM)
    return answers


async def test_a_bot_with_no_book_teaches_each_worker_and_lists_their_book(redis_server, tmp_path):
    book = tmp_path / "book.csv"
    book.write_text("question,answer\nWhen do you open?,At eight")
    redis = {"BACKCHAT_REDIS_URL": redis_server.url, "BACKCHAT_METRICS_PORT": "0"}
    async with AsyncExitStack() as stack:
        app = await stack.enter_async_context(TelegramStandIn())
        store = await stack.enter_async_context(open_store(Settings(redis_url=redis_server.url)))
        bot = {"BACKCHAT_ADMINS": app.author(ADMIN), "BACKCHAT_PACING": "false"}
        await stack.enter_async_context(started("telegram", "bot", **redis, **bot, **app.env))
        worker = redis | {"BACKCHAT_ANSWERS": str(book)}
        async with started("worker", "first", **worker) as first:
            await eventually(ModelSelector(store).workers, 120)
            await app.run(ADMIN, "teach", f"{DOGS} => On the terrace.")
            assert await app.ask(1, DOGS) == "On the terrace."
            first.terminate()
            await first.wait()
        assert f"• When do you open?\n• {DOGS}" in await app.run(1, "faq")
        async with started("worker", "second", **worker):
            await eventually(ModelSelector(store).workers, 120)
            assert await app.ask(2, DOGS) == "On the terrace."


async def test_the_terminal_starts_with_what_was_taught_and_keeps_nothing_new(taught):
    before = await taught.read()
    said = [DOGS, "/teach 几点开门 => 八点", "几点开门", "/faq", "/unteach 几点开门", "/faq"]
    result = await asyncio.to_thread(backchat, "chat", stdin="\n".join(said))
    known, learned, answer, both, _, one = result.stdout.splitlines()
    assert (known, answer, "terminal" in learned) == ("=Yes: we're #1", "八点", True)
    assert ("几点" in both, "几点" in one, DOGS in one, WIFI in both) == (True, False, True, False)
    assert await taught.read() == before

    replied = await asyncio.to_thread(backchat, "reply", stdin=json.dumps([DOGS]))
    assert json.loads(replied.stdout) == {"reply": known, "source": "book"}


async def test_the_export_is_a_book_and_overwrites_nothing(taught):
    def export(*arguments):
        return asyncio.to_thread(backchat, "answers", "export", *arguments, check=False)

    assert f"--chat {ROOM}" in (await export("all.yaml")).stderr
    assert read_book(Path("all.yaml")) == [Entry(DOGS, "=Yes: we're #1")]
    assert "new file" in one_line_error(await export("all.yaml", "--chat", ROOM))
    assert ROOM in one_line_error(await export("--chat", "telegram:1:-3"))
    assert "book.yaml" in one_line_error(await export("book.csv"))

    await taught.teach(DOGS.lower(), "No", ROOM)
    rows = yaml_rows((await export("--chat", ROOM)).stdout)
    assert [row[1:] for row in rows] == [(DOGS.lower(), "No"), (WIFI, "beans")]


@given(st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=3))
def test_any_text_survives_the_export(pairs):
    book = as_book(Taught(question=question, answer=answer) for question, answer in pairs)
    assert [row[1:] for row in yaml_rows(book)] == pairs
