"""Shares a batch out among a processor's cores.

A decoding step is hundreds of small operations. Threads that split each of them lose their gain in
waiting for one another, and stall when another program takes a core. Threads with rows of their own
do neither.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")
_MOST_LANES = 4  # more would only queue for the interpreter
_FEWEST_ROWS, _MOST_ROWS, _MOST_ITEMS = 32, 512, 32  # in one part; the upper limits bound memory


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    threads = torch.get_num_threads()
    each = math.ceil(threads / _MOST_LANES)
    lanes = threads // each
    return ThreadPoolExecutor(lanes, "lane", torch.set_num_threads, (each,)), lanes


def in_lanes(work: Callable[[Sequence[T]], list[R]], items: Sequence[T], rows_each: int) -> list[R]:
    """`work(items)`, for work that treats each item apart."""
    (pool, lanes), rows = _pool(), len(items) * rows_each
    rounds = math.ceil(max(rows / _MOST_ROWS, len(items) / _MOST_ITEMS) / lanes)
    parts = min(len(items), rounds * lanes, max(1, rows // _FEWEST_ROWS))
    found = list(pool.map(work, [items[first::parts] for first in range(parts)]))
    return [found[index % parts][index // parts] for index in range(len(items))]
