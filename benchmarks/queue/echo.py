"""The real worker, with a responder that echoes. As a program, it stands for `backchat worker`."""

import asyncio
import gc
from collections.abc import Sequence

from engine.backends.loaded import LoadedModel
from engine.lifecycle import stop_signal
from engine.queue.store import open_store
from engine.queue.store.base import Store
from engine.replies.responder import Answer, Request
from engine.settings import Settings
from engine.worker.loop import Worker


def _echo(loaded: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
    return [Answer(request.turns[-1], "model") for request in requests]


async def started_worker(store: Store, settings: Settings) -> Worker:
    worker = Worker(store, settings)
    await worker.start()
    worker.responder.respond = _echo  # type: ignore[method-assign]
    gc.collect()
    gc.freeze()  # as `backchat` does before it serves
    return worker


async def main() -> None:
    settings = Settings()
    async with open_store(settings) as store:
        worker = await started_worker(store, settings)
        stop = stop_signal()
        print("ready", flush=True)
        await worker.run(stop)


if __name__ == "__main__":
    asyncio.run(main())
