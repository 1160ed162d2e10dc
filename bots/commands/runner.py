"""Checks the right to a command, runs it once, and logs what admins do."""

import asyncio
import logging
import time

from bots.commands.handlers import CommandCall, Response
from bots.commands.table import COMMANDS, Command
from bots.locales import reason_for, say
from bots.platform import Incoming, storable
from bots.state.bot import Bot
from engine.errors import CheckpointError
from engine.queue.messages import Message, Record

log = logging.getLogger(__name__)


class PendingCommand(Record):
    """A slow command, stored until it has run so that a crash cannot lose it."""

    command: str
    message: Message


class CommandRunner:
    def __init__(self, bot: Bot) -> None:
        self._bot, self._store = bot, bot.store
        self._table, self._added = f"orders:{bot.account}", asyncio.Event()

    async def _permits(self, command: Command, incoming: Incoming) -> bool:
        if command.right in ("anyone", "user") or incoming.author in self._bot.settings.admins:
            return True
        return command.right == "manager" and (
            incoming.direct or await self._bot.platform.manages(incoming)
        )

    async def suggest(self, incoming: Incoming) -> list[str]:
        command = COMMANDS.get(incoming.command or "")
        if not (command and command.suggest and await self._permits(command, incoming)):
            return []
        if await self._bot.check_access([incoming]) != ["allowed"]:
            return []
        typed = incoming.text.strip().casefold()
        choices = await command.suggest(self._bot, incoming)
        return [text for text in choices if typed in text.casefold()]

    async def submit(self, command: Command, incoming: Incoming, message: Message) -> None:
        if await self._store.seen(message.chat, message.id):
            return
        if command.argument == "who" and not message.text and incoming.quoted_author:
            message = message.model_copy(update={"text": incoming.quoted_author})
        if not await self._permits(command, incoming):
            log.info("Refused /%s from %s in %s", command.name, message.author, message.chat.room)
            await self._post(message, Response(say(message.language, f"{command.right}s_only")))
        elif command.slow:
            pending = PendingCommand(command=command.name, message=message).model_dump_json()
            await self._store.swap(self._table, f"{message.chat} {message.id}", None, pending)
            self._added.set()
        else:
            quoted = incoming.quoted_text and storable(incoming.quoted_text)
            await self._run(command, CommandCall(self._bot, message, incoming.direct, quoted))

    async def run_pending(self) -> None:
        """Run the slow commands in their order, starting with any that a crash left behind."""
        while True:
            self._added.clear()
            stored = await self._store.read(self._table)
            found = {k: p for k, text in stored.items() if (p := PendingCommand.read(text))}
            for key, pending in sorted(found.items(), key=lambda item: item[1].message.at):
                message = pending.message
                still_admin = message.author in self._bot.settings.admins
                if still_admin and not await self._store.seen(message.chat, message.id):
                    await self._run(COMMANDS[pending.command], CommandCall(self._bot, message))
                await self._store.put(self._table, key, None)
            await self._added.wait()

    async def _run(self, command: Command, call: CommandCall) -> None:
        assert command.handler is not None
        message = call.message
        if command.right == "admin":
            who, where = message.author, message.chat.room
            log.info("%s ran /%s %r in %s", who, command.name, message.text[:60], where)
        try:
            response = await command.handler(call)
        except CheckpointError as error:
            log.info("/%s changed nothing: %s", command.name, error)
            response = call.respond("not_switched", reason=reason_for(message.language, error))
        except Exception:  # or Telegram would offer the command again after each crash
            log.exception("/%s failed", command.name)
            response = call.respond("failed")
        await self._post(message, response)

    async def _post(self, message: Message, response: Response) -> None:
        reply = message.reply(response.text, time.time())
        extras = {"buttons": response.buttons, "as_written": response.as_written}
        await self._store.post(reply.model_copy(update=extras))
