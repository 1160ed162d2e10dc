"""How busy one worker keeps a model that takes a fixed time for a batch, as a GPU roughly does.

python -m benchmarks.worker [--batch 256] [--model-ms 50]
"""

import argparse
import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.queue.echo import started_worker
from benchmarks.queue.rig import open_rig
from engine.backends.loaded import LoadedModel
from engine.queue import policy
from engine.queue.messages import ChatKey, Message
from engine.queue.store import open_store
from engine.queue.store.base import Store
from engine.replies.responder import Answer, Request
from engine.settings import Settings
from tests.support.redis_server import RedisServer

_TEXT = "Tell me something about your day, if you have the time."
_ACCOUNT, _TURNS = "telegram:1", 10


async def _everyone_writes(store: Store, chats: int, turn: int) -> None:
    """Two people take turns in each chat, so that no messages merge."""
    fields = {"id": str(turn), "author": f"telegram:{turn % 2}", "text": _TEXT, "at": time.time()}
    keys = (ChatKey("telegram", "1", str(chat)) for chat in range(chats))
    await store.accept([Message(chat=key, **fields) for key in keys])


async def _measure(settings: Settings, seconds: float) -> str:
    chats, busy = 4 * settings.batch_size, []

    def model(loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
        time.sleep(seconds)
        busy.append(seconds)
        return [Answer(_TEXT, "model") for _ in requests]

    async with open_store(settings) as store:
        for turn in range(settings.history_exchanges):
            await _everyone_writes(store, chats, turn)
            jobs = await store.claim(chats)
            await store.commit([policy.answered(job, _TEXT, time.time()) for job in jobs])
        for turn in range(_TURNS):
            await _everyone_writes(store, chats, settings.history_exchanges + turn)
        worker, stop = await started_worker(store, settings), asyncio.Event()
        worker.responder.respond = model
        started, working = time.perf_counter(), asyncio.create_task(worker.run(stop))
        while (await store.depth(_ACCOUNT)).waiting and not working.done():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        took = time.perf_counter() - started
        stop.set()
        await working
    return f"{chats * _TURNS / took:,.0f} replies/s, the model busy {sum(busy) / took:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--model-ms", type=float, default=50)
    options = parser.parse_args()
    with open_rig(options.batch), TemporaryDirectory() as folder, ExitStack() as stack:
        server = RedisServer(Path(folder))
        server.start()
        stack.callback(server.kill)
        settings = Settings(redis_url=server.url, chat_queue=1000, bot_queue=10**7)
        print(asyncio.run(_measure(settings, options.model_ms / 1000)))


if __name__ == "__main__":
    main()
