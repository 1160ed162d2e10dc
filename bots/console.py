"""The terminal as a platform: one person, one chat, one reply for each line."""

import asyncio
import itertools
import re
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress

from bots.platform import Incoming, Platform, Receiver, Suggester, parse_command
from bots.settings import BotSettings
from engine.queue.messages import ChatKey, Reply
from engine.text.files import standard_input

CHAT = ChatKey("console", "0", "0")
USER = "console:0"
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")


def terminal_settings(settings: BotSettings) -> BotSettings:
    """The person at the terminal is an admin, whom no list or limit applies to.

    They wait for each reply, so there are no bursts, and no queue or notice may get in between.
    """
    roomy = {name: BotSettings.model_fields[name].default for name in ("chat_queue", "bot_queue")}
    own = {"admins": frozenset([USER]), "burst_seconds": 0, "takeover_seconds": 3600}
    return settings.model_copy(update=roomy | own | {"batch_size": 1})


async def _typed_lines() -> AsyncIterator[str]:
    from prompt_toolkit import PromptSession

    session: PromptSession[str] = PromptSession("you> ")
    print("Write in English or Chinese. /help lists the commands; Ctrl-D leaves.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if (line := await session.prompt_async(handle_sigint=False)).strip():
                yield line


async def _piped_lines() -> AsyncIterator[str]:
    """Read on daemon threads, so that an open pipe cannot hold up the exit."""
    pipe = standard_input()

    def read_line(into: Future[str]) -> None:
        into.set_result(pipe.readline())

    while True:
        pending: Future[str] = Future()
        pending.set_running_or_notify_cancel()
        threading.Thread(target=read_line, args=[pending], daemon=True).start()
        if not (line := await asyncio.wrap_future(pending)):
            return
        yield line


class Console(Platform):
    is_temporary = True

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self._prompt = f"{name or 'bot'}> "
        self._interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._replies: asyncio.Queue[str] = asyncio.Queue()
        self._numbers = itertools.count()
        self._lines = _typed_lines if self._interactive else _piped_lines

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        yield CHAT.account

    async def listen(self, receive: Receiver, suggest: Suggester) -> None:
        """Returns at the end of the input."""
        async for line in self._lines():
            command, text = parse_command(line)
            number = str(next(self._numbers))
            await receive([Incoming(CHAT, number, USER, text, direct=True, command=command)])
            print(await self._replies.get(), flush=True)

    def render(self, text: str) -> list[str]:
        text = _CONTROL.sub(" ", text)
        if self._interactive:
            return [self._prompt + text.replace("\n", "\n" + " " * len(self._prompt))]
        return [re.sub("\n+", " ", text)]

    async def send(self, reply: Reply, text: str, part: int) -> None:
        self._replies.put_nowait(text)
