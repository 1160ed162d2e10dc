"""A send whose answer is lost is repeated only if it has not arrived."""

import asyncio
import time

import pytest

from bots import service
from bots.outbound.delivery import Delivery
from engine.queue.messages import ChatKey, Reply
from engine.queue.store.base import ACCOUNTS, RECEIVERS
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_objects import BOT, written
from tests.standins.telegram_server import DROP, HANG, LOST, SILENT, Refusal
from tests.support.running import rows, until

GROUP = 50
pytestmark = pytest.mark.parametrize("app", [TelegramStandIn], ids=[""], indirect=True)
chats = pytest.mark.parametrize("group", [None, GROUP], ids=["direct", "supergroup"])


async def write(app, text, group):
    await app.say(1, text, group=group, mention=group is not None)


@chats
@pytest.mark.parametrize("faults", [[LOST], [DROP], [DROP, LOST], [LOST, LOST], [LOST, DROP]])
async def test_each_reply_is_there_once(app, start, group, faults):
    async with start():
        await app.ask(1, "zero", group)
        app.server.fail("sendMessage", *faults)
        app.server.fail("editMessageReplyMarkup", DROP)
        app.privacy_mode = True
        await app.command(1, "chat", "one", group=group)
        app.post(2, written("which the bot is not shown"), group=GROUP)
        await app.command(1, "chat", "two", group=group)
        await app.command(1, "chat", "three", group=group)
        heard = await app.texts(group or 1, 4)
    assert heard == ["echo: zero", "echo: one", "echo: two", "echo: three"]


async def test_buttons_stay_as_they_are(app, start):
    async with start():
        await app.ask(1, "zero")
        app.server.fail("sendMessage", LOST)
        await app.run(1, "settings")
        assert await app.ask(1, "next") == "echo: next"
    assert app.buttons(app.sent[1][1])


@chats
@pytest.mark.parametrize("fault", [SILENT, HANG])
async def test_the_next_process_looks_for_what_was_in_flight(app, start, monkeypatch, group, fault):
    monkeypatch.setattr(service, "DRAIN_SECONDS", 0)
    async with start():
        await app.ask(1, "zero", group)
        app.server.fail("sendMessage", fault)
        await write(app, "one", group)
        await until(lambda: len(app.server.calls["sendMessage"]) == 2)
    async with start():
        await write(app, "two", group)
        assert await app.texts(group or 1, 3) == ["echo: zero", "echo: one", "echo: two"]


async def test_and_for_many_direct_chats_at_once(app, start, store, monkeypatch):
    monkeypatch.setattr(service, "DRAIN_SECONDS", 0)
    people = range(2, 14)
    async with start():
        await app.ask(1, "zero")
        app.server.fail("sendMessage", *[SILENT] * len(people))
        for user in people:
            await app.say(user, "one")
        await until(lambda: all(app.sent[user] for user in people))
    async with start():
        await until(lambda: not rows(store, "SELECT 1 FROM outbox"))
    assert [len(app.sent[user]) for user in people] == [1] * len(people)


@pytest.mark.parametrize("parts", [1, 2])
async def test_the_next_process_goes_on_after_a_part_that_was_noted_as_sent(
    app, start, monkeypatch, parts
):
    send_next_part = Delivery._send_next_part

    async def end_before_settling(self, reply, attempt):
        await send_next_part(self, reply, attempt)
        await self._attempts.save()  # as the send of any other chat does
        saved.set()
        await asyncio.Future()

    saved, text = asyncio.Event(), "word " * (819 if parts == 2 else 1)
    monkeypatch.setattr(service, "DRAIN_SECONDS", 0)
    async with start():
        await app.ask(1, "zero")
        monkeypatch.setattr(Delivery, "_send_next_part", end_before_settling)
        await app.say(1, text)
        await saved.wait()
    monkeypatch.setattr(Delivery, "_send_next_part", send_next_part)
    async with start():
        await app.say(1, "last")
        heard = await app.texts(1, parts + 2)
    assert " ".join(heard) == f"echo: zero echo: {text}echo: last"


async def test_an_earlier_processs_reply_is_not_taken_for_a_lost_one(app, start):
    app.now = lambda: time.time() - 10
    await app.say(1, "one")
    await app.say(1, "two")
    first, second = app.updates.unconfirmed
    app.updates.unconfirmed = [first]
    async with start():
        await app.replies(1, 1)
    app.updates.unconfirmed = [second]
    app.server.fail("sendMessage", DROP)
    async with start():
        assert await app.texts(1, 2) == ["echo: one", "echo: two"]


async def test_nor_is_the_reply_of_one_that_held_the_lease_in_between(app, start, store):
    put, account = store.put, f"telegram:{BOT['id']}"

    async def listen_only_after_the_send(table, *arguments):
        if table == ACCOUNTS:
            await store.post(Reply(chat=chat, id="1", author="", text="later", at=time.time()))
            await until(lambda: len(app.server.calls["sendMessage"]) > 1)
        await put(table, *arguments)

    chat = ChatKey("telegram", str(BOT["id"]), "1")
    async with start():
        await app.ask(1, "zero")
        await until(lambda: not rows(store, "SELECT 1 FROM outbox"))
        await app._send_message({"chat_id": 1, "text": "in between"})
        app.server.fail("sendMessage", DROP)
        await put(RECEIVERS, account, "the other process")
        store.put = listen_only_after_the_send
        await app.say(2, "which shows that the lease was lost", group=GROUP, mention=True)
        assert await app.texts(1, 3) == ["echo: zero", "in between", "later"]


async def test_where_telegram_does_not_tell_the_send_is_repeated(app, start):
    async with start():
        await app.ask(1, "zero")
        app.server.fail("sendMessage", LOST)
        app.server.fail("editMessageReplyMarkup", Refusal(404, "Not Found"))
        await app.say(1, "one")
        assert (await app.texts(1, 3))[1:] == ["echo: one"] * 2
