"""Decides which incoming events are for the bot and what each asks, and stores them."""

import time
from collections.abc import Iterator, Sequence

from cachetools import LRUCache

from bots.commands.runner import CommandRunner
from bots.commands.table import COMMANDS
from bots.inbound.addressing import (
    is_invited,
    noticing_name,
    only_points,
    should_answer,
    shown_text,
)
from bots.inbound.limits import (
    REMEMBERED,
    NoticeThrottle,
    RateLimiter,
    rates_for,
    rates_for_overhearing,
)
from bots.inbound.queueing import REGROUP_SECONDS, Arrival, Queueing
from bots.locales import say
from bots.platform import Event, Incoming, Moved, Removed, storable
from bots.state.bot import Access, Bot, Preferences
from engine.queue.messages import Message
from engine.queue.store.base import RECEIVERS, Superseded
from engine.text.language import Language, language_of

_CLOCK_ERROR_SECONDS = 3.0  # a platform's times are too coarse for the wait after a fragment


def to_message(
    incoming: Incoming, chosen: Preferences, language: Language, now: float, name: str = ""
) -> Message:
    author, text, quoted = incoming.author, incoming.text, shown_text(incoming)
    if quoted != "" and incoming.quoted_author and only_points(text, name):
        # The words stay their writer's, so that it is their /forget that erases them.
        author, text, quoted = incoming.quoted_author, quoted or "", ""
        language = language_of(text) or language
    apart = chosen.memory == "member" and not incoming.direct
    retry = incoming.command == "retry"
    return Message(
        chat=incoming.chat._replace(member=author.partition(":")[2] if apart else ""),
        id=incoming.id,
        author=author,
        text="" if retry else storable(text),
        at=incoming.at if incoming.at and now - incoming.at > _CLOCK_ERROR_SECONDS else now,
        language=language if chosen.language == "auto" else chosen.language,
        route=incoming.route,
        uninvited=chosen.trigger != "all" and not is_invited(incoming),
        retry=retry,
        overheard=_is_overheard(incoming, chosen),
        quoted=storable(quoted or ""),
    )


def _is_overheard(incoming: Incoming, chosen: Preferences) -> bool:
    return chosen.trigger == "questions" and not is_invited(incoming)


def _has_handler(incoming: Incoming) -> bool:
    command = COMMANDS.get(incoming.command or "")
    return bool(command and command.handler)


def _batches(events: Sequence[Event]) -> Iterator[list[Incoming] | Moved | Removed]:
    """Groups consecutive messages. A command ends its group, since it may change the settings."""
    batch: list[Incoming] = []
    for event in events:
        if isinstance(event, Incoming):
            batch.append(event)
        if batch and (not isinstance(event, Incoming) or _has_handler(event)):
            yield batch
            batch = []
        if not isinstance(event, Incoming):
            yield event
    if batch:
        yield batch


class Intake:
    def __init__(self, bot: Bot, runner: CommandRunner, receiver: str = "") -> None:
        self._bot, self._runner, self._receiver = bot, runner, receiver
        self._limiter, self._throttle = RateLimiter(), NoticeThrottle()
        self._languages: LRUCache[str, Language] = LRUCache(REMEMBERED)
        self._queueing, self._started = Queueing(bot, receiver), time.time()
        self._to_queue: list[Arrival] = []

    async def receive(self, events: Sequence[Event]) -> None:
        """Once this returns, nothing of the batch can be lost. A repeat has no further effect."""
        for step in _batches(events):
            if not isinstance(step, list) or _has_handler(step[-1]):
                await self._check_still_receiver()
            if isinstance(step, Moved):
                await self._bot.move_room(step.old, step.new)
            elif isinstance(step, Removed):
                await self._bot.remove_room(step.scope)
            else:
                await self._take_messages(step)

    async def _check_still_receiver(self) -> None:
        """A /reset that a frozen process still holds must not erase what has been said since."""
        latest = await self._bot.store.get(RECEIVERS, self._bot.account)
        if self._receiver and latest not in (None, self._receiver):
            raise Superseded

    async def _take_messages(self, batch: list[Incoming]) -> None:
        bot, chance, name = self._bot, self._bot.settings.interject_chance, self._bot.settings.name
        batch = [noticing_name(incoming, name) for incoming in batch]
        chosen = await bot.preferences([incoming.chat.room for incoming in batch])
        batch = [i for i in batch if should_answer(i, chosen[i.chat.room].trigger, chance)]
        addressed = [i for i in batch if not _is_overheard(i, chosen[i.chat.room])]
        # With no worker, chatter would lie in the store, in front of what is said to the bot.
        if len(addressed) < len(batch) and not await bot.selector.workers():
            batch = addressed
        if not (batch := self._without_rest_of_albums(batch)):
            return
        self._to_queue = []
        accesses = await bot.check_access(batch)
        for incoming, access in zip(batch, accesses, strict=True):
            language = self._language_for(incoming)
            message = to_message(incoming, chosen[incoming.chat.room], language, time.time(), name)
            await self._handle(incoming, message, access)
        await self._queue()

    def _language_for(self, incoming: Incoming) -> Language:
        """The language of the bot's own messages: the one that this person last wrote in."""
        if incoming.command in (None, "chat") and (written := language_of(incoming.text)):
            self._languages[incoming.author] = written
            return written
        # An app in English says little, since many who write Chinese leave it so.
        return "zh" if incoming.language == "zh" else self._languages.get(incoming.author, "en")

    def _without_rest_of_albums(self, batch: list[Incoming]) -> list[Incoming]:
        """An album comes as one message for each picture, and counts as its captions or as one."""
        now = time.monotonic()
        for incoming in batch:
            if incoming.album and incoming.text:
                self._throttle.is_first(incoming.album, now)
        return [i for i in batch if not i.album or i.text or self._throttle.is_first(i.album, now)]

    async def _handle(self, incoming: Incoming, message: Message, access: Access) -> None:
        command = COMMANDS.get(incoming.command or "")
        for_worker = message.retry or bool(message.text and incoming.command in (None, "chat"))
        if access != "allowed" and not (command and command.right == "anyone"):
            if access == "unlisted" and is_invited(incoming):
                await self._notify_once(incoming, message, "unlisted")
            else:
                self._bot.platform.dismiss(incoming)
        elif message.overheard:
            rates = rates_for_overhearing(self._bot, incoming)
            if self._limiter.admit(rates, incoming.at or time.time()):
                self._to_queue.append(Arrival(incoming, message))
        elif not self._within_rate(incoming, for_worker):
            self._to_queue.append(Arrival(incoming, message, refusal="too_fast"))
        elif for_worker:
            self._to_queue.append(Arrival(incoming, message, exempt=self._is_backlog(incoming)))
        else:
            await self._queue()  # first, because /reset applies to what came before it
            if command and command.handler:
                await self._runner.submit(command, incoming, message)
            elif incoming.command and not command:
                await self._notify(message, "unknown_command")
            else:
                withheld = incoming.withheld or incoming.quoted_text is None
                await self._notify(message, "withheld" if withheld else "no_text")

    def _is_backlog(self, incoming: Incoming) -> bool:
        """Whether it has waited with the platform, for which nobody in its chat is to blame."""
        since = max(self._started, time.time() - REGROUP_SECONDS)
        return incoming.at is not None and incoming.at < since

    def _within_rate(self, incoming: Incoming, for_worker: bool) -> bool:
        rates = rates_for(self._bot, incoming, for_worker, self._is_backlog(incoming))
        is_admin = incoming.author in self._bot.settings.admins
        return is_admin or self._limiter.admit(rates, incoming.at or time.time())

    async def _queue(self) -> None:
        arrivals, self._to_queue = self._to_queue, []
        for incoming, message, refusal, _, is_cry in await self._queueing.put(arrivals):
            if is_cry:  # the bot's whole queue is full, so no worker will see it
                await self._notify(message.for_notice("care"), "busy_care")
            else:
                await self._notify_once(incoming, message, refusal or "busy")
        for arrival in arrivals if self._bot.is_away else ():
            if not arrival.refusal and arrival.sounds_like_a_cry():
                await self._notify(arrival.message.for_meanwhile("care"), "busy_care")

    async def _notify_once(self, incoming: Incoming, message: Message, phrase: str) -> None:
        notice = (message.chat.room, phrase == "unlisted")
        if not message.uninvited and self._throttle.is_first(notice, time.monotonic()):
            await self._notify(message.for_notice(phrase), phrase)
        else:
            self._bot.platform.dismiss(incoming)

    async def _notify(self, message: Message, phrase: str) -> None:
        await self._bot.store.post(message.reply(say(message.language, phrase), time.time()))
