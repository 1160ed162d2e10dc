"""Helpers for long-running tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def race(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run them together until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # Repeated, because a library's own time-out can swallow a cancellation that it meets.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=2)
        errors = [task.exception() for task in tasks if not task.cancelled()]
    for error in [*(task.exception() for task in done), *errors]:
        if error:
            raise error
