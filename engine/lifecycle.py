"""Helpers for long-running tasks."""

import asyncio
import signal
from collections.abc import Coroutine, Sequence
from typing import Any, Literal

PartState = Literal[
    "starting", "standby", "serving", "disconnected", "stopping", "degraded", "failing", "stuck"
]
"""Of a bot or a worker. A process is healthy while none is BROKEN, and ready while all serve."""
BROKEN: frozenset[PartState] = frozenset({"failing", "stuck"})


async def end_tasks(tasks: Sequence[asyncio.Task[object]]) -> list[BaseException | None]:
    """Cancel them and return their errors. It waits for all, even if it is cancelled itself."""
    interruptions: list[BaseException] = []
    # Repeated, because a library's own time-out can swallow a cancellation that it meets.
    while running := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(running, timeout=2)
        except asyncio.CancelledError as cancellation:
            interruptions.append(cancellation)
    return [*interruptions, *(task.exception() for task in tasks if not task.cancelled())]


async def race(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run them together until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        errors = await end_tasks(tasks)
    for error in [*(task.exception() for task in done), *errors]:
        if error:
            raise error


def stop_signal() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM. A second signal ends the process at once."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


async def together(stop: asyncio.Event, *parts: Coroutine[Any, Any, None]) -> None:
    """Run parts that end on `stop`. When one ends or fails, the others are told to stop too."""
    tasks = [asyncio.create_task(part) for part in parts]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    stop.set()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        while isinstance(result, BaseExceptionGroup):  # so that a BackchatError stays one line
            result = result.exceptions[0]
        if isinstance(result, BaseException):
            raise result
