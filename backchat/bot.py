"""The Python interface. It answers in the caller's process, and stores nothing."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from typing import Self, overload

from backchat.settings import AllSettings
from engine.checkpoints.catalog import STARTER
from engine.model.config import Method
from engine.queue.store import open_store, store_exists
from engine.queue.switch import ModelSelector
from engine.replies.book.entry import Entry
from engine.replies.choosing import Source
from engine.replies.responder import Request, Responder
from engine.settings import Settings, read_settings, readable_end
from engine.worker.book_sharing import taught_by_room
from engine.worker.model_cache import ModelCache

Context = str | Sequence[str]
"""One message; or a conversation's turns, oldest first, alternating and ending with the user's."""
_ANSWERING = threading.Lock()
"""For all bots, because they share the starter. A batch already uses every core."""


class Reply(str):
    """The text, which also knows what gave it."""

    source: Source

    def __new__(cls, text: str, source: Source = "model") -> Self:
        reply = super().__new__(cls, text)
        reply.source = source
        return reply


async def _choices(settings: Settings) -> tuple[str, dict[str, list[Entry]]]:
    """The installation's default checkpoint, and what has been taught."""
    if not store_exists(settings):
        return STARTER, {}
    async with open_store(settings) as store:
        return (await ModelSelector(store).default()).name, await taught_by_room(store)


def _turns(context: object) -> list[str]:
    turns = [context] if isinstance(context, str) else context
    if not (isinstance(turns, Sequence) and all(isinstance(turn, str) for turn in turns)):
        raise TypeError("Give a string, a list of turns as strings, or a list of such lists")
    if not (turns and turns[-1].strip()):
        raise ValueError("There is nothing to answer: a context must end with some text")
    return readable_end(turns)


class Bot:
    """A loaded checkpoint, with the care check, the answer book and the guards.

    Whatever is not given comes from the `BACKCHAT_*` settings, as for the command. Any number of
    threads may share one. A missing checkpoint or a bad setting raises `BackchatError`.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        home: str | PathLike[str] | None = None,
        answers: str | PathLike[str] | None = None,
        name: str | None = None,
        device: str | None = None,
        decode: Method | None = None,
    ) -> None:
        given = {"home": home, "answers": answers, "name": name, "device": device, "decode": decode}
        settings = read_settings(AllSettings, given={k: v for k, v in given.items() if v})
        taught: dict[str, list[Entry]] = {}
        if model is None:
            # Off this thread, where asyncio would replace a signal handler, or find a running loop.
            with ThreadPoolExecutor(1) as thread:
                model, taught = thread.submit(asyncio.run, _choices(settings)).result()
        with _ANSWERING:
            models = ModelCache(settings)
            self._loaded, self._responder = models.load(model), Responder.of(settings)
            self._responder.set_taught(taught)
        self._options, self._batch_size = settings.options, models.batch_size
        self._kept_turns = 2 * settings.history_exchanges

    @property
    def model(self) -> str:
        """The checkpoint's name."""
        return self._loaded.name

    @overload
    def reply(self, context: Context, *, seed: int | None = None) -> Reply: ...  # type: ignore[overload-overlap]
    @overload
    def reply(
        self, context: Sequence[Sequence[str]], *, seed: int | None = None
    ) -> list[Reply]: ...
    def reply(
        self, context: Context | Sequence[Sequence[str]], *, seed: int | None = None
    ) -> Reply | list[Reply]:
        """Answer one context; or a list of lists of turns, as a batch and in order.

        With a `seed`, the replies are repeatable, and are those of `backchat reply --seed`.
        """
        if seed is not None and not 0 <= seed < 2**31:
            raise ValueError("A seed is a whole number from 0 to 2**31 - 1")
        is_batch = isinstance(context, list | tuple) and not any(
            isinstance(each, str) for each in context
        )
        requests = [
            Request(_turns(each), self._options, None if seed is None else (seed << 32) + index)
            for index, each in enumerate(context if is_batch else [context])
        ]
        replies = []
        for start in range(0, len(requests), self._batch_size):
            with _ANSWERING:
                batch = requests[start : start + self._batch_size]
                answers = self._responder.respond(self._loaded, batch)
            replies += [Reply(answer.text, answer.source) for answer in answers]
        return replies if is_batch else replies[0]

    def conversation(self, turns: Sequence[str] = ()) -> "Conversation":
        """A new one; or, from its `turns`, an earlier one."""
        return Conversation(self, turns)


class Conversation:
    """Keeps the latest `BACKCHAT_HISTORY_EXCHANGES` exchanges, in memory. Safe across threads."""

    def __init__(self, bot: Bot, turns: Sequence[str] = ()) -> None:
        if isinstance(turns, str):
            raise TypeError("Give the earlier turns as a list, ending with the bot's")
        self._bot, self._turns, self._lock = bot, tuple(turns), threading.Lock()

    @property
    def turns(self) -> tuple[str, ...]:
        """Oldest first, ending with the bot's."""
        return self._turns

    def reply(self, message: str, *, seed: int | None = None) -> Reply:
        with self._lock:
            turns = _turns([*self._turns, message])
            reply = self._bot.reply(turns, seed=seed)
            self._turns = (*turns, str(reply))[-self._bot._kept_turns :]
        return reply

    def reset(self) -> None:
        with self._lock:
            self._turns = ()
