"""Wires one long-running process: its store, bots, HTTP server, worker and monitor."""

import asyncio
import gc
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from bots.platform import Platform
from bots.service import serve
from bots.settings import BotSettings
from bots.web.settings import WebSettings
from engine.backends.hardware import tune_for_talking
from engine.lifecycle import race, stop_signal, together
from engine.monitoring.monitor import Monitor
from engine.queue.store import open_store
from engine.queue.store.base import Store
from engine.queue.switch import ModelSelector
from engine.queue.taught import Taught, TaughtAnswers

log = logging.getLogger("backchat")


async def _report_risks(store: Store) -> None:
    for risk in await store.risks():
        log.warning("%s", risk)


def run_process(
    settings: BotSettings,
    platforms: Mapping[str, Platform],
    with_worker: bool = True,
    metrics_port: int | None = None,
    terminal_model: str | None = None,
    taught: Sequence[Taught] = (),
    http: WebSettings | None = None,
) -> None:
    """Runs until a signal.

    With a `terminal_model`, the store is temporary, and starts with that and with `taught`.
    With `http`, it also serves the web page and the API, by those settings.
    """
    tune_for_talking()
    terminal = terminal_model is not None

    async def run_parts() -> None:
        async with open_store(settings, temporary=terminal) as store, AsyncExitStack() as stack:
            stop, parts = stop_signal(), []
            for each in taught:
                await TaughtAnswers(store).add(each)
            monitor = Monitor(store, settings, stop)
            monitor.parts = {name: platform.health.state for name, platform in platforms.items()}
            server = None
            if http:
                from bots.web.server import WebServer

                server = WebServer(store, http)
                monitor.parts["http"] = server.state
            if with_worker:
                monitor.parts["worker"] = lambda: "starting"
            if metrics_port:
                await stack.enter_async_context(monitor.serving(metrics_port))
            await race(_report_risks(store), stop.wait())
            if with_worker:
                from engine.worker.loop import Worker

                worker = Worker(store, settings)
                await race(worker.start(terminal_model), stop.wait())  # the store may go away
                if stop.is_set():
                    return
                monitor.parts["worker"] = worker.state
                parts.append(worker.run(stop))
                if not (platforms or http):
                    log.info("The worker is ready on %s", worker.models.device)
            gc.freeze()  # a full collection of torch's objects would stall every chat
            selector = ModelSelector(store, terminal=terminal)
            parts += [serve(p, store, selector, settings, stop) for p in platforms.values()]
            if server:
                parts.append(server.run(stop))
            if metrics_port:
                stack.callback(asyncio.create_task(monitor.end_process_if_stuck()).cancel)
            await together(stop, *parts)

    asyncio.run(run_parts())
