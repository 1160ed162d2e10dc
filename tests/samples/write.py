"""Writes one sample of everything that backchat stores, for later releases to open.

When a format changes, add a folder and leave the older ones as they are:

    python -m tests.samples.write tests/samples/format2

Put the oldest supported redis-server first on the PATH, because none reads a newer one's dump.
`format1` was written by commit c9c9304 and Redis 6.2.6.
"""

import asyncio
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import redis
import torch

from backchat.settings import AllSettings
from bots.state.bot import BLOCKED, Bot
from engine.checkpoints.catalog import Catalog
from engine.errors import BackchatError
from engine.queue import policy
from engine.queue.messages import ChatKey, Message
from engine.queue.store import open_store
from engine.queue.switch import ModelRef, ModelSelector, ProbeResult
from tests.support import toy
from tests.support.command import backchat
from tests.support.redis_server import RedisServer
from training.data.dialogues import write_dialogues
from training.runs import pipeline
from training.writer import model as writers
from training.writer.train import Novel, train_writer

THEN = 1_700_000_000.0
"""Long ago on any clock, so that the samples are as old today as they will ever need to be."""
DIRECT, GROUP = ChatKey("telegram", "1", "10"), ChatKey("telegram", "1", "-20", "3", "11")
CHANNEL = ChatKey("discord", "900000000000000001", "900000000000000002")


def said(chat, number, text, **more):
    author = f"{chat.platform}:{chat.member or 10}"
    return Message(chat=chat, id=str(number), author=author, text=text, at=THEN + number, **more)


def _recipe(**sections):
    return {name: keys | sections.get(name, {}) for name, keys in (sections | toy.RECIPE).items()}


def _write_models(home):
    toy.train(home, "sailor", toy.dialogues("Ahoy"), _recipe(publish={"int8": True}))
    classic = {"layout": "classic", "cell": "gru", "width": 32, "heads": 1}
    recipe = _recipe(text={"tokenizer": "word"}, model=classic, train={"epochs": 12})
    toy.train(home, "robot", toy.dialogues("Beep"), recipe)

    monitor = pipeline.monitor

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return monitor(*arguments)

    tiny = _recipe(text={"tokenizer": "word"}, model={"width": 8}, train={"epochs": 1})
    with patch.object(pipeline, "monitor", interrupted), suppress(BackchatError):
        toy.train(home, "unfinished", toy.dialogues("Ahoy", 40), tiny)
    for run in (home / "runs").iterdir():
        shutil.rmtree(run / "tensorboard" if run.name == "unfinished" else run)

    novel = Novel.of(["The cat eats fish.", "The dog likes bones."] * 300)
    with patch("training.writer.train._WIDTH", 8):
        writers.publish(home / "writers", "fable", *train_writer(novel, torch.device("cpu"), print))


async def _fill(settings):
    async def probe(name):
        sha256 = Catalog(settings.models).manifest(name).weights_sha256
        return ProbeResult(model=ModelRef(name=name, sha256=sha256))

    async def answer(message, text):
        await store.accept([message])
        (job,) = await store.claim(1)
        await store.commit([policy.answered(job, text, message.at)])

    async with open_store(settings) as store:
        selector = ModelSelector(store, probe)
        await selector.set_default("sailor")
        await selector.pin(GROUP.room, "robot")
        await Bot(None, GROUP.account, store, selector, settings).choose(
            GROUP.room, "memory", "member"
        )
        await store.put(BLOCKED, "telegram:66", "telegram:10")

        await answer(said(DIRECT, 1, "I like purple"), "Ahoy noted")
        await store.settle([(*await store.outbox(DIRECT.account, (), 1), "answered")])
        await answer(said(CHANNEL, 2, "你好", language="zh", route="900000000000000003"), "你好！")
        await store.accept([said(DIRECT, 3, "What do I like")])
        await store.claim(1)  # by a worker that then dies
        await store.accept([said(GROUP, 4, "Say"), said(GROUP, 5, "red"), said(GROUP, 6, "!")], [2])


def _write_stores(home, scratch):
    with patch("time.time", lambda: THEN):
        asyncio.run(_fill(AllSettings(home=home)))
    server = RedisServer(scratch)
    server.start()
    try:
        asyncio.run(_fill(AllSettings(home=home, redis_url=server.url)))
        with redis.Redis.from_url(server.url) as client:
            queue = ("backchat:tickets", "workers")
            claimed = [
                ticket["message_id"] for ticket in client.xpending_range(*queue, "-", "+", 9)
            ]
            client.xclaim(*queue, "worker", 0, claimed, time=int(THEN * 1000), justid=True)
            client.save()
    finally:
        server.kill()


def main(out):
    _write_models(out / "home")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        _write_stores(out / "home", scratch)
        shutil.copy(scratch / "dump.rdb", out)
        write_dialogues(scratch / "toy.jsonl", toy.dialogues("Ahoy", 12))
        backchat("prepare", scratch / "toy.jsonl", "--out", out / "prepared")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
