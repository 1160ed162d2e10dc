"""Sends the outbox: many chats at once, each in order, within the platform's limits."""

import asyncio
import logging
import time
from contextlib import suppress

from bots.locales import say
from bots.outbound.attempts import Attempt, Attempts
from bots.platform import SendElsewhere, SendLater, Undeliverable
from bots.state.bot import Bot
from bots.state.lease import Lease
from engine.lifecycle import race
from engine.monitoring.metrics import DELIVERY_LATENCY
from engine.queue.messages import ChatKey, Outcome, Reply

_SENDERS = 32
_LONGEST_BACKOFF = 30.0
_LAST_SETTLE_SECONDS = 1.0
log = logging.getLogger(__name__)


def _text_of(reply: Reply) -> str:
    if reply.notice is None:
        return reply.text
    return "" if reply.uninvited else say(reply.language, reply.notice)


class Delivery:
    """A reply leaves the outbox only after it was sent, so a crash can repeat it but not lose it.

    Chats that share a `Platform.limit_key` form a group, with one send in flight. Nothing waits in
    memory: a group that is sending or paused is skipped, and its replies are read again afterwards,
    unless they were erased meanwhile.
    """

    def __init__(self, bot: Bot, lease: Lease) -> None:
        self._bot, self._store, self._platform = bot, bot.store, bot.platform
        self._lease = lease
        self._latency = DELIVERY_LATENCY.labels(bot.account.partition(":")[0])
        self._sending: set[str] = set()
        self._paused: set[str] = set()
        self._skipped: dict[str, set[ChatKey]] = {}
        """The chats that are known to be in each group that is sending or paused."""
        self._attempts = Attempts(bot)
        self._finished: list[tuple[Reply, Outcome]] = []
        self._changed = asyncio.Event()
        self._turn, self._next_send = asyncio.Lock(), 0.0

    async def run(self) -> None:
        await self._attempts.load()
        try:
            await race(self._dispatch(), self._listen())
        finally:
            with suppress(TimeoutError):  # or the next process would send them again
                async with asyncio.timeout(_LAST_SETTLE_SECONDS):
                    await self._settle()

    async def _listen(self) -> None:
        while True:
            await self._store.wait(self._bot.account, 1.0)
            self._changed.set()

    async def _dispatch(self) -> None:
        async with asyncio.TaskGroup() as senders:
            while True:
                self._changed.clear()
                await self._settle()
                taken = self._sending | self._paused
                self._skipped = {group: self._skipped[group] for group in taken}
                skip = {chat for chats in self._skipped.values() for chat in chats}
                idle, free = not self._sending, _SENDERS - len(self._sending)
                replies = await self._store.outbox(self._bot.account, skip, free) if free else []
                begun = []
                for reply in replies:
                    group = self._platform.limit_key(reply.chat)
                    if group in self._skipped:
                        self._changed.set()  # read again: another group could have had its slot
                    else:
                        self._sending.add(group)
                        begun.append((reply, group, self._attempts.begin(group, reply)))
                    self._skipped.setdefault(group, set()).add(reply.chat)
                if begun:
                    await self._lease.while_held(self._attempts.save())
                for send in begun:
                    senders.create_task(self._deliver(*send))
                if idle and not replies:
                    self._attempts.keep_only(taken)
                await self._changed.wait()

    async def _settle(self) -> None:
        if finished := self._finished.copy():
            await self._store.settle(finished)
            del self._finished[: len(finished)]
            for reply, _ in finished:
                self._sending.discard(group := self._platform.limit_key(reply.chat))
                self._attempts.end(group)

    async def _deliver(self, reply: Reply, group: str, attempt: Attempt) -> None:
        outcome, pause = await self._send_next_part(reply, attempt)
        if pause > 0:
            self._paused.add(group)
            asyncio.get_running_loop().call_later(pause, self._resume, group)
        if outcome == "answered" and reply.covers:
            seconds = time.time() - reply.asked_at
            self._bot.latencies.append(seconds)
            self._latency.observe(seconds)
        if outcome:
            self._finished.append((reply, outcome))
        else:
            self._sending.remove(group)
        self._changed.set()

    def _resume(self, group: str) -> None:
        self._paused.discard(group)
        self._changed.set()

    async def _send_next_part(self, reply: Reply, attempt: Attempt) -> tuple[Outcome | None, float]:
        """The reply's outcome, if it has one now, and how long its group must pause."""
        render = self._platform.render_as_written if reply.as_written else self._platform.render
        parts = render(_text_of(reply))
        if not parts:
            return "undeliverable", 0.0
        if attempt.parts_sent >= len(parts):  # by a process that ended before it could settle
            attempt.may_have_arrived = False
            return "answered", 0.0
        await self._wait_for_turn()
        try:
            await self._lease.while_held(self._send_once(reply, parts[attempt.parts_sent], attempt))
        except SendElsewhere as moved:
            await self._bot.move_room(reply.chat.room, moved.room)
            return None, 0.0
        except Undeliverable as error:
            log.warning("Cannot send to %s: %s", reply.chat.room, error)
            return "undeliverable", 0.0
        except Exception as error:
            return self._after_failure(reply, attempt, error)
        # Together, or a successor would take this part's message for the next part's.
        attempt.parts_sent, attempt.mark = attempt.parts_sent + 1, self._platform.mark(reply.chat)
        gap = self._platform.gap(reply.chat) if self._bot.settings.pacing else 0.0
        return "answered" if attempt.parts_sent == len(parts) else None, gap

    async def _send_once(self, reply: Reply, text: str, attempt: Attempt) -> None:
        platform, part, mark = self._platform, attempt.parts_sent, attempt.mark
        if not (
            attempt.may_have_arrived and mark and await platform.has_arrived(reply, part, mark)
        ):
            earlier_doubt, attempt.may_have_arrived = attempt.may_have_arrived, True
            try:
                await platform.send(reply, text, part)
            except SendLater as error:
                if error.seconds:  # asked to wait, so this one was not taken
                    attempt.may_have_arrived = earlier_doubt
                raise
        attempt.may_have_arrived = False

    def _after_failure(
        self, reply: Reply, attempt: Attempt, error: Exception
    ) -> tuple[Outcome | None, float]:
        attempt.failures += 1
        if attempt.failures == 1:
            unexpected = None if isinstance(error, SendLater) else error
            log.warning("Sending to %s failed: %s", reply.chat.room, error, exc_info=unexpected)
        if time.time() - reply.at > self._bot.settings.deadline_seconds and attempt.failures > 3:
            return "undeliverable", 0.0
        asked = error.seconds if isinstance(error, SendLater) else None
        return None, asked or min(0.25 * 2 ** min(attempt.failures, 10), _LONGEST_BACKOFF)

    async def _wait_for_turn(self) -> None:
        if self._bot.settings.pacing:
            # Counted from the last real start, so that sends do not bunch up after a stall.
            async with self._turn:
                await asyncio.sleep(self._next_send - time.monotonic())
                self._next_send = time.monotonic() + 1 / self._platform.sends_per_second
