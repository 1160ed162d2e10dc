"""Decides what each incoming message is for, and stores it."""

import asyncio
import time
from collections.abc import Sequence

from bots.commands import COMMANDS, Commands
from bots.locales import say
from bots.platform import Incoming
from engine.messages import Message, Record
from engine.store.base import Store
from engine.text.language import language_of

MAX_CHARACTERS = 4096
"""A longer message keeps its end; no model reads more than that."""
_BUSY_NOTICE_SECONDS = 60


class Order(Record):
    """A slow command, stored until it has run so that a crash cannot lose it."""

    command: str
    message: Message


def should_answer(incoming: Incoming) -> bool:
    return incoming.direct or incoming.addressed or incoming.command in COMMANDS


def to_message(incoming: Incoming, now: float) -> Message:
    # JSON can carry half of a surrogate pair, which no store could write.
    text = incoming.text.strip()[-MAX_CHARACTERS:].encode(errors="replace").decode()
    written_in = language_of(text) if incoming.command in (None, "chat") else None
    return Message(
        chat=incoming.chat,
        id=incoming.id,
        author=incoming.author,
        text=text,
        at=now,
        language=written_in or incoming.language or "en",
        route=incoming.route,
    )


class Intake:
    def __init__(self, store: Store, commands: Commands, account: str) -> None:
        self._store, self._commands = store, commands
        self._orders, self._ordered = f"orders:{account}", asyncio.Event()

    async def receive(self, batch: Sequence[Incoming]) -> None:
        """Once this returns, nothing of the batch can be lost. A repeat has no further effect."""
        talk: list[Message] = []
        for incoming in filter(should_answer, batch):
            message = to_message(incoming, time.time())
            if incoming.command in (None, "chat") and message.text:
                talk.append(message)
            else:
                await self._queue(talk)  # first, because /reset applies to what came before it
                talk = []
                await self._obey(incoming.command, message)
        await self._queue(talk)

    async def _queue(self, messages: list[Message]) -> None:
        verdicts = await self._store.accept(messages) if messages else []
        refused = {m.chat: m for m, v in zip(messages, verdicts, strict=True) if v == "busy"}
        for message in refused.values():
            # Notices of the same minute share an id, so the store keeps only the first.
            once = message.model_copy(
                update={"id": f"busy{message.at // _BUSY_NOTICE_SECONDS:.0f}"}
            )
            await self._tell(once, say(message.language, "busy"))

    async def _obey(self, name: str | None, message: Message) -> None:
        if await self._store.seen(message.chat, message.id):
            return
        if name is None or name == "chat":
            await self._tell(message, say(message.language, "no_text"))
        elif name not in COMMANDS:
            await self._tell(message, say(message.language, "unknown_command"))
        elif COMMANDS[name].slow and self._commands.permits(COMMANDS[name], message.author):
            order = Order(command=name, message=message).model_dump_json()
            await self._store.swap(self._orders, f"{message.chat} {message.id}", None, order)
            self._ordered.set()
        else:
            await self._tell(message, await self._commands.run(COMMANDS[name], message))

    async def _tell(self, message: Message, text: str) -> None:
        await self._store.post(message.reply(text, time.time()))

    async def run_orders(self) -> None:
        """Run the slow commands in their order, starting with any that a crash left behind."""
        while True:
            self._ordered.clear()
            stored = await self._store.read(self._orders)
            orders = {key: Order.model_validate_json(order) for key, order in stored.items()}
            for key, order in sorted(orders.items(), key=lambda item: item[1].message.at):
                if not await self._store.seen(order.message.chat, order.message.id):
                    result = await self._commands.run(COMMANDS[order.command], order.message)
                    await self._tell(order.message, result)
                await self._store.put(self._orders, key, None)
            await self._ordered.wait()
