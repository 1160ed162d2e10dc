"""Puts calls into the store's queue, and hands each result to the request that waits for it.

Each server process is an account of its own, so any number can share a store. Each waiting call
has a chat of its own, so that none waits for or merges with another.
"""

import asyncio
import itertools
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from bots.web.errors import ApiError
from engine.lifecycle import race
from engine.queue.calls import WEB, Call, CallResult
from engine.queue.messages import ChatKey, Message, Outcome, Reply
from engine.queue.store.base import ACCOUNTS, Store

LONGEST_WAIT = 60.0
"""For a worker. A server that has been silent for this long has nobody waiting any more."""
_SERVERS = "servers"
_POLL_SECONDS = 0.25  # SQLite does not tell of another process's commit
_QUIET_SECONDS = 1.0
_AT_ONCE = 512


class _Waiting(NamedTuple):
    chat: ChatKey
    outcome: asyncio.Future[Reply | ApiError]


class Caller:
    def __init__(self, store: Store) -> None:
        self._store, self._first = store, ChatKey(WEB, secrets.token_hex(6), "0")
        self._account = self._first.account
        self._numbers = itertools.count()
        self._free: list[ChatKey] = []
        """Chats are used again, because Redis remembers each one that an author has written in."""
        self._waiting: dict[str, _Waiting] = {}
        self._to_accept: list[Message] = []
        self._to_erase: list[ChatKey] = []
        self._has_work, self._has_traces = asyncio.Event(), asyncio.Event()

    async def ask(self, call: Call) -> CallResult:
        """If this is cancelled, the call is erased from the queue."""
        number = str(next(self._numbers))
        chat = self._free.pop() if self._free else self._first._replace(topic=number)
        message = Message(
            chat=chat,
            id=number,
            author=self._account,
            text=call.model_dump_json(exclude_defaults=True),
            at=time.time(),
            standalone=True,
        )
        waiting = self._waiting[number] = _Waiting(chat, asyncio.Future())
        self._to_accept.append(message)
        self._has_work.set()
        try:
            outcome = await waiting.outcome
        finally:
            if self._waiting.pop(number, None):
                self._to_accept = [each for each in self._to_accept if each is not message]
                self._to_erase.append(chat)
                self._has_work.set()
        if isinstance(outcome, ApiError):
            raise outcome
        if outcome.notice or not (result := CallResult.read(outcome.text)):
            raise ApiError(500, "The model failed on this message; see the worker's log")
        return result

    def _finish(self, number: str, outcome: Reply | ApiError) -> list[ChatKey]:
        """Returns the call's chat, unless nobody waits for it any more."""
        if not (waiting := self._waiting.get(number)) or waiting.outcome.done():
            return []
        self._waiting.pop(number).outcome.set_result(outcome)
        return [waiting.chat]

    def refuse_rest(self, error: ApiError) -> None:
        for number in list(self._waiting):
            self._finish(number, error)

    async def run(self) -> None:
        try:
            await race(self._send(), self._receive(), self._erase_traces(), self._keep_listed())
        finally:
            with suppress(TimeoutError):  # with the store away, the next server does it
                async with asyncio.timeout(2):
                    await self._retire(self._account)

    async def _send(self) -> None:
        """Whatever arrives during one write goes into the next."""
        while await self._has_work.wait():
            self._has_work.clear()
            while self._to_accept:
                batch, self._to_accept = self._to_accept[:_AT_ONCE], self._to_accept[_AT_ONCE:]
                for message, verdict in zip(batch, await self._store.accept(batch), strict=True):
                    if verdict == "busy":
                        busy = ApiError(429, "The queue is full; try again soon", "queue_full")
                        self._free += self._finish(message.id, busy)
            if self._to_erase:
                await self._store.reset(chat := self._to_erase.pop())
                self._free.append(chat)
                self._has_work.set()

    async def _receive(self) -> None:
        while True:
            replies = await self._store.outbox(self._account, (), _AT_ONCE)
            chats = [self._finish(reply.id, reply) for reply in replies]
            outcomes: list[Outcome] = ["answered" if chat else "undeliverable" for chat in chats]
            if replies:
                await self._store.settle(list(zip(replies, outcomes, strict=True)))
                self._free += itertools.chain(*chats)
                self._has_traces.set()
            if len(replies) < _AT_ONCE:
                await self._store.wait(self._account, _POLL_SECONDS)

    async def _erase_traces(self) -> None:
        """Deleted text stays in a store's log until something is erased, even an empty chat.

        That holds up other work, so it waits for a quiet moment, up to a limit.
        """
        while await self._has_traces.wait():
            deadline = time.monotonic() + LONGEST_WAIT
            while self._has_traces.is_set() and time.monotonic() < deadline:
                self._has_traces.clear()
                await asyncio.sleep(_QUIET_SECONDS)
            await self._store.reset(self._first)

    async def _keep_listed(self) -> None:
        """Shows this queue in the metrics, and erases what a server that has died left behind."""
        while True:
            await self._store.put(_SERVERS, self._account, "alive", LONGEST_WAIT)
            await self._store.put(ACCOUNTS, self._account, self._account)
            accounts, alive = await self._store.read(ACCOUNTS), await self._store.read(_SERVERS)
            for account in accounts.keys() - alive.keys():
                if account.startswith(f"{WEB}:"):
                    await self._retire(account)
            await asyncio.sleep(LONGEST_WAIT / 6)

    async def _retire(self, account: str) -> None:
        await self._store.forget(account)
        await self._store.put(ACCOUNTS, account, None)
