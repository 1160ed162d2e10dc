"""What earlier releases stored opens whole. `write.py` says how each sample was made."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from backchat.settings import AllSettings
from bots.state.bot import BLOCKED, Bot
from engine.queue import policy
from engine.queue.store import open_store
from engine.queue.switch import ModelSelector
from engine.worker.loop import Worker
from tests.samples.write import CHANNEL, DIRECT, GROUP, THEN, said
from tests.support import toy
from tests.support.redis_server import RedisServer
from tests.support.running import eventually, working
from training.data.corpus import CorpusFiles, gather
from training.writer.model import continue_text, load

AGES = 1e10


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format*")), ids=lambda path: path.name)
def sample(request, home):
    shutil.copytree(request.param / "home", home)
    return request.param


@pytest.fixture(params=["sqlite", "redis"])
def settings(request, sample, tmp_path):
    """Under which nothing in the sample is too old."""
    patient = {"history_days": AGES / 86400, "deadline_seconds": AGES}
    if request.param == "sqlite":
        yield AllSettings(decode="greedy").model_copy(update=patient)
        return
    shutil.copy(sample / "dump.rdb", tmp_path)
    server = RedisServer(tmp_path)
    server.start(appendonly="no")  # or Redis would ignore the dump
    yield AllSettings(decode="greedy", redis_url=server.url).model_copy(update=patient)
    server.kill()


async def test_a_store_keeps_its_queues_history_and_choices(settings):
    async with open_store(settings) as store:
        await Worker(store, settings).start()  # which checks the default's hash
        selector = ModelSelector(store)
        assert [m.name for m in await selector.serving([DIRECT, GROUP])] == ["sailor", "robot"]
        chosen = await Bot(None, GROUP.account, store, selector, settings).preferences([GROUP.room])
        assert chosen[GROUP.room].memory == "member"
        assert (await store.read(BLOCKED)).keys() == {"telegram:66"}
        assert await store.counts() == {"received": 6, "answered": 1, "busy": 1}
        assert [await store.depth(chat.account) for chat in (DIRECT, CHANNEL)] == [(3, 0), (0, 1)]

        asked = said(CHANNEL, 2, "你好", language="zh", route="900000000000000003")
        assert await store.outbox(CHANNEL.account, (), 9) == [asked.reply("你好！", THEN + 2, 1)]
        jobs = {job.chat: job for job in await store.claim(9)}
        assert jobs[GROUP].messages == [said(GROUP, 4, "Say"), said(GROUP, 5, "red")]
        assert [(e.said, e.reply) for e in jobs[DIRECT].history] == [
            ("I like purple", "Ahoy noted")
        ]
        assert (jobs[DIRECT].attempt, jobs[GROUP].attempt) == (2, 1)

        await store.forget("discord:10")
        assert await store.depth(CHANNEL.account) == (0, 0)


async def test_what_an_earlier_release_stored_is_erased_from_its_file(sample, home):
    assert b"I like purple" in (home / "backchat.db").read_bytes()
    async with open_store(AllSettings()) as store:
        await store.forget(said(DIRECT, 1, "").author)
        assert not [file for file in home.glob("*.db*") if b"I like purple" in file.read_bytes()]


async def test_an_exchange_of_an_earlier_release_can_be_replaced(settings):
    async with open_store(settings) as store:
        (job,) = (job for job in await store.claim(9) if job.chat == DIRECT)
        commit = policy.answered(job, "Aye", THEN + 9, "model")
        await store.commit([replace(commit, replaces=job.history[0])])
        await store.accept([said(DIRECT, 99, "Again")])
        (job,) = await store.claim(9)
        assert job.history == [commit.exchange]


async def test_a_worker_answers_what_was_waiting_with_the_stored_checkpoints(settings):
    async with open_store(settings) as store, working(store, settings) as selector:

        async def both():
            replies = await store.outbox(DIRECT.account, (), 9)
            return len(replies) == 2 and {reply.chat: reply.text for reply in replies}

        assert await eventually(both) == {DIRECT: "Ahoy you like purple", GROUP: "Beep red"}
        assert await selector.rollback() == "starter"


def test_an_interrupted_run_is_finished(sample, home):
    assert toy.train(home, "unfinished", [], {}, resume=True).training["pairs_seen"] == 125


def test_a_writer_writes(sample, home):
    assert "eats fish" in continue_text(load(home / "writers", "fable"), "The cat", 3, 0, 0)


def test_a_prepared_folder_is_read(sample, tmp_path):
    pairs = json.loads((sample / "prepared/meta.json").read_bytes())["pairs"]
    corpus = gather(CorpusFiles([sample / "prepared"]), tmp_path)
    assert sum(len(dialogue.learn) for dialogue in corpus.train) == pairs["train"] > 0
