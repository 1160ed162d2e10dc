"""Sends the outbox: many chats at once, each in order, within the platform's limits."""

import asyncio
import logging
import time
from dataclasses import dataclass

from bots.locales import say
from bots.platform import Platform, SendLater, Undeliverable
from engine.lifecycle import race
from engine.messages import ChatKey, Outcome, Reply
from engine.settings import Settings
from engine.store.base import Store

_SENDERS = 32
_LONGEST_BACKOFF = 30.0
log = logging.getLogger(__name__)


@dataclass
class Attempt:
    """How far a chat's oldest reply has got."""

    reply_id: str
    parts_sent: int = 0
    failures: int = 0


class Delivery:
    """A reply leaves the outbox only after it was sent, so a crash can repeat it but not lose it.

    Nothing waits in memory: a chat that has to pause is skipped, and its reply is read again
    afterwards, unless it was erased meanwhile.
    """

    def __init__(self, store: Store, platform: Platform, account: str, settings: Settings) -> None:
        self._store, self._platform, self._account = store, platform, account
        self._settings = settings
        self._sending: set[ChatKey] = set()
        self._paused: set[ChatKey] = set()
        self._attempts: dict[ChatKey, Attempt] = {}
        self._finished: list[tuple[Reply, Outcome]] = []
        self._changed = asyncio.Event()
        self._next_send = 0.0
        self._draining = False

    async def run(self) -> None:
        await race(self._dispatch(), self._listen())

    def drain(self) -> None:
        """Let `run` return once nothing more can be sent at once."""
        self._draining = True
        self._changed.set()

    async def _listen(self) -> None:
        while True:
            await self._store.wait(self._account, 1.0)
            self._changed.set()

    async def _dispatch(self) -> None:
        async with asyncio.TaskGroup() as senders:
            while True:
                self._changed.clear()
                finished, self._finished = self._finished, []
                if finished:
                    await self._store.settle(finished)
                    self._sending -= {reply.chat for reply, _ in finished}
                idle, free = not self._sending, _SENDERS - len(self._sending)
                skip = self._sending | self._paused
                replies = await self._store.outbox(self._account, skip, free) if free else []
                for reply in replies:
                    self._sending.add(reply.chat)
                    senders.create_task(self._deliver(reply))
                if idle and not replies:
                    self._attempts = {c: a for c, a in self._attempts.items() if c in skip}
                    if self._draining:
                        return
                await self._changed.wait()

    async def _deliver(self, reply: Reply) -> None:
        attempt = self._attempts.pop(reply.chat, None)
        if attempt is None or attempt.reply_id != reply.id:
            attempt = Attempt(reply.id)
        outcome, pause = await self._send_next_part(reply, attempt)
        if pause > 0:
            self._paused.add(reply.chat)
            asyncio.get_running_loop().call_later(pause, self._resume, reply.chat)
        if outcome:
            self._finished.append((reply, outcome))
        else:
            self._attempts[reply.chat] = attempt
            self._sending.remove(reply.chat)
        self._changed.set()

    def _resume(self, chat: ChatKey) -> None:
        self._paused.discard(chat)
        self._changed.set()

    async def _send_next_part(self, reply: Reply, attempt: Attempt) -> tuple[Outcome | None, float]:
        """The reply's outcome, if it has one now, and how long its chat must pause."""
        parts = self._platform.render(
            say(reply.language, reply.notice) if reply.notice else reply.text
        )
        if not parts:
            return "undeliverable", 0.0
        await self._wait_for_turn()
        try:
            await self._platform.send(reply, parts[attempt.parts_sent], attempt.parts_sent)
        except Undeliverable as error:
            log.warning("Cannot send to %s: %s", reply.chat, error)
            return "undeliverable", 0.0
        except Exception as error:
            attempt.failures += 1
            expected = isinstance(error, SendLater)
            if attempt.failures == 1:
                log.warning("Sending to %s failed: %s", reply.chat, error, exc_info=not expected)
            if time.time() - reply.at > self._settings.deadline_seconds and attempt.failures > 3:
                return "undeliverable", 0.0
            asked = error.seconds if isinstance(error, SendLater) else None
            return None, asked or min(0.25 * 2 ** min(attempt.failures, 10), _LONGEST_BACKOFF)
        attempt.parts_sent += 1
        gap = self._platform.gap(reply.chat) if self._settings.pacing else 0.0
        return "answered" if attempt.parts_sent == len(parts) else None, gap

    async def _wait_for_turn(self) -> None:
        if self._settings.pacing:
            now = time.monotonic()
            turn = max(now, self._next_send)
            self._next_send = turn + 1 / self._platform.sends_per_second
            await asyncio.sleep(turn - now)
