"""The steps of a message through a store, for the tests of both."""

import time
from contextlib import suppress
from dataclasses import replace

from engine.queue.messages import ChatKey, Commit, Exchange, Message

ACCOUNT = "discord:1"


def chat(name):
    return ChatKey("discord", "1", *str(name).split(":"))


def message(where, text, author="discord:7"):
    return Message(chat=chat(where), id=text, author=author, text=text, at=time.time())


def answer(job, count=1, at=None, **fields):
    last = job.messages[count - 1]
    said = " ".join(m.text for m in job.messages[:count])
    fields = {"reply": f"re {said}", "at": at or time.time(), **fields}
    exchange = Exchange(author=last.author, said=said, **fields)
    return Commit(
        job.ticket, count, last.reply(exchange.reply, exchange.at, covers=count), exchange
    )


def make_overdue(store):
    store.limits = replace(store.limits, takeover_seconds=0)


async def send_all(store):
    sent = []
    while replies := await store.outbox(ACCOUNT, [], 100):
        await store.settle([(reply, "answered") for reply in replies])
        sent += replies
    return sent


async def converse(store, said, **fields):
    await store.accept([said])
    await store.commit([answer(job, **fields) for job in await store.claim(1)])
    await send_all(store)


async def history(store, where):
    await store.accept([message(where, f"peek {time.time()}", "discord:0")])
    (job,) = await store.claim(1)
    return [exchange.said for exchange in job.history]


def on_disk(folder):
    """All that its files hold. Redis may delete one meanwhile."""
    contents = []
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            contents.append(file.read_bytes())
    return b"".join(contents)
