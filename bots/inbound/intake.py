"""Decides what each incoming event is for, and stores it."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bots.commands.runner import Runner
from bots.commands.table import COMMANDS
from bots.inbound.access import Standing, standings
from bots.inbound.limits import RateLimiter, Spells
from bots.inbound.triggers import is_invited, should_answer, to_message
from bots.locales import say
from bots.locales.languages import Languages
from bots.platform import Event, Incoming, Moved, Removed
from bots.state.bot import Bot
from engine.queue.messages import Message
from engine.queue.store.base import RECEIVERS, Superseded


class Talk(NamedTuple):
    incoming: Incoming
    message: Message
    too_fast: bool


def _is_order(incoming: Incoming) -> bool:
    command = COMMANDS.get(incoming.command or "")
    return bool(command and command.handler)


def _stretches(events: Sequence[Event]) -> Iterator[list[Incoming] | Moved | Removed]:
    """Messages that can be judged together. A command ends a stretch: it may change the rules."""
    stretch: list[Incoming] = []
    for event in events:
        if isinstance(event, Incoming):
            stretch.append(event)
        if stretch and (not isinstance(event, Incoming) or _is_order(event)):
            yield stretch
            stretch = []
        if not isinstance(event, Incoming):
            yield event
    if stretch:
        yield stretch


class Intake:
    def __init__(self, bot: Bot, runner: Runner, receiver: str = "") -> None:
        self._bot, self._runner, self._receiver = bot, runner, receiver
        self._limiter, self._spells, self._languages = RateLimiter(), Spells(), Languages()
        self._talk: list[Talk] = []

    async def receive(self, events: Sequence[Event]) -> None:
        """Once this returns, nothing of the batch can be lost. A repeat has no further effect."""
        for step in _stretches(events):
            if not isinstance(step, list) or _is_order(step[-1]):
                await self._check_turn()
            if isinstance(step, Moved):
                await self._bot.rooms.move(step.old, step.new)
            elif isinstance(step, Removed):
                await self._bot.rooms.remove(step.scope)
            else:
                await self._judge(step)

    async def _check_turn(self) -> None:
        """A /reset that a frozen process still holds must not erase what has been said since."""
        latest = await self._bot.store.get(RECEIVERS, self._bot.account)
        if self._receiver and latest not in (None, self._receiver):
            raise Superseded

    async def _judge(self, batch: list[Incoming]) -> None:
        bot, chance = self._bot, self._bot.settings.interject_chance
        chosen = await bot.rooms.preferences([incoming.chat.room for incoming in batch])
        batch = [i for i in batch if should_answer(i, chosen[i.chat.room].trigger, chance)]
        if not (batch := self._without_rest_of_albums(batch)):
            return
        self._talk = []
        judged = await standings(bot.store, bot.settings, batch)
        for incoming, standing in zip(batch, judged, strict=True):
            language = self._languages.of(incoming)
            message = to_message(incoming, chosen[incoming.chat.room], language, time.time())
            await self._handle(incoming, message, standing)
        await self._queue()

    def _without_rest_of_albums(self, batch: list[Incoming]) -> list[Incoming]:
        """An album comes as one message for each picture, and counts as its captions or as one."""
        now = time.monotonic()
        for incoming in batch:
            if incoming.album and incoming.text:
                self._spells.begins(incoming.album, now)
        return [i for i in batch if not i.album or i.text or self._spells.begins(i.album, now)]

    async def _handle(self, incoming: Incoming, message: Message, standing: Standing) -> None:
        command = COMMANDS.get(incoming.command or "")
        is_talk = message.retry or bool(message.text and incoming.command in (None, "chat"))
        if standing != "welcome" and not (command and command.right == "anyone"):
            if standing == "unlisted" and is_invited(incoming):
                await self._tell_once(incoming, message, "unlisted")
            else:
                self._bot.platform.dismiss(incoming)
        elif not self._is_in_time(message, is_talk):
            self._talk.append(Talk(incoming, message, too_fast=True))
        elif is_talk:
            self._talk.append(Talk(incoming, message, too_fast=False))
        else:
            await self._queue()  # first, because /reset applies to what came before it
            if command and command.handler:
                await self._runner.obey(command, incoming, message)
            elif incoming.command and not command:
                await self._tell(message, "unknown_command")
            else:
                await self._tell(message, "withheld" if incoming.withheld else "no_text")

    def _is_in_time(self, message: Message, is_talk: bool) -> bool:
        settings = self._bot.settings
        if is_talk:
            rates = {message.author: settings.user_rate, message.chat.room: settings.chat_rate}
        else:  # apart from talk, so that no flood of that keeps anyone from /forget
            rates = {f"{message.author} commands": settings.user_rate}
        return message.author in settings.admins or self._limiter.admit(rates, time.monotonic())

    async def _queue(self) -> None:
        talk, self._talk = self._talk, []
        if not talk:
            return
        refused = {index for index, item in enumerate(talk) if item.too_fast}
        messages = [item.message for item in talk]
        verdicts = await self._bot.store.accept(messages, refused, self._receiver)
        for (incoming, message, too_fast), verdict in zip(talk, verdicts, strict=True):
            if verdict == "busy":
                await self._tell_once(incoming, message, "too_fast" if too_fast else "busy")

    async def _tell_once(self, incoming: Incoming, message: Message, phrase: str) -> None:
        spell = (message.chat.room, phrase == "unlisted")
        if not message.uninvited and self._spells.begins(spell, time.monotonic()):
            await self._tell(message.aside(phrase), phrase)
        else:
            self._bot.platform.dismiss(incoming)

    async def _tell(self, message: Message, phrase: str) -> None:
        await self._bot.store.post(message.reply(say(message.language, phrase), time.time()))
