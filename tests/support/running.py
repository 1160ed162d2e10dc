"""Runs a bot's real intake and delivery in the test's own event loop."""

import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from contextlib import asynccontextmanager, closing

from bots.service import serve
from engine.lifecycle import race
from engine.queue import policy
from engine.queue.messages import Commit, Exchange
from engine.queue.store.base import WORK
from engine.queue.switch import ModelSelector

ADMIN = 9


async def echo(store):
    """In place of a worker: answers each message, one by one, with `echo: ` and its text."""
    while True:
        commits = []
        for job in await store.claim(64):
            message, now = job.messages[0], time.time()
            if message.skipped:
                commits.append(policy.unanswered(job, now, deadline_seconds=3600))
                continue
            text = f"echo: {message.text}"
            exchange = Exchange(author=message.author, said=message.text, reply=text, at=now)
            commits.append(Commit(job.ticket, 1, message.reply(text, now, covers=1), exchange))
        await (store.commit(commits) if commits else store.wait(WORK, 1))


@asynccontextmanager
async def serving(platform, store, settings, worker=echo):
    """Serves `platform` for the length of the block, and fails the test if the bot crashes."""
    stop = asyncio.Event()
    bot = serve(platform, store, ModelSelector(store), settings, stop)
    async with asyncio.TaskGroup() as group:
        group.create_task(race(bot, worker(store)) if worker else bot)
        yield
        stop.set()


async def eventually(condition, timeout=30):
    """Waits until an async `condition()` is true, and returns its value."""
    async with asyncio.timeout(timeout):
        while not (value := await condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return value


async def until(condition, timeout=30):
    """The same for a plain `condition()`."""

    async def check():
        return condition()

    return await eventually(check, timeout)


@asynccontextmanager
async def working(store, settings, wrap=None):
    """A real worker on the toy models. `wrap` sees each batch first, and may make it fail."""
    from engine.worker.loop import Worker

    worker, stop = Worker(store, settings), asyncio.Event()
    await worker.start("sailor")
    if wrap:
        respond = worker.responder.respond
        worker.responder.respond = lambda checkpoint, batch: (
            wrap(batch) or respond(checkpoint, batch)
        )
    async with asyncio.TaskGroup() as group:
        group.create_task(worker.run(stop))
        yield ModelSelector(store)
        stop.set()


def rows(store, query):
    """A look into a SQLite store's file."""
    with closing(sqlite3.connect(store._path)) as db:
        return db.execute(query).fetchall()


def histories(store, field="said"):
    found = defaultdict(list)
    for chat, payload in rows(store, "SELECT chat, payload FROM history ORDER BY id"):
        found[chat].append(json.loads(payload)[field])
    return found
