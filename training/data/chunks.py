"""Maps a function over a stream in chunks, and starts worker processes if that takes long."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from engine.errors import BackchatError

T = TypeVar("T")
R = TypeVar("R")
_CHUNK = 500
_SERIAL_SECONDS = 2.0
_MOST_PROCESSES = 8  # more would wait for the one that reads
_work: Callable[[Any], Any]


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run_chunk(chunk: list[Any]) -> Any:
    return _work(chunk)


def _in_processes(
    work: Callable[[list[T]], R], chunks: Iterable[list[T]], size: int
) -> Iterator[R]:
    # Spawned, because a fork is not safe once torch has started threads or CUDA.
    context, waiting = multiprocessing.get_context("spawn"), deque[Future[R]]()
    try:
        with ProcessPoolExecutor(size, context, _start_worker, (work,)) as pool:
            for chunk in chunks:
                waiting.append(pool.submit(_run_chunk, chunk))
                if len(waiting) > 3 * size:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)
    except BrokenExecutor:
        raise BackchatError(
            "A process that was tokenising died; free some memory, or set OMP_NUM_THREADS=1"
        ) from None


def map_chunks(work: Callable[[list[T]], R], items: Iterable[T], cores: int) -> Iterator[R]:
    """`work` on each chunk of `items`, in order. Its module should not import torch."""
    stream, started = iter(items), time.monotonic()
    chunks = iter(lambda: list(islice(stream, _CHUNK)), [])
    for chunk in chunks:
        if cores > 1 and time.monotonic() - started >= _SERIAL_SECONDS:
            yield from _in_processes(work, chain([chunk], chunks), min(cores, _MOST_PROCESSES))
        else:
            yield work(chunk)
