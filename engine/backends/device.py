"""torch's device, the precision that is fast on it, and how to cope with its memory."""

import ctypes
import platform
from collections.abc import Callable
from typing import TypeVar

import torch

from engine.backends.hardware import choose_device

T = TypeVar("T")


def pick_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    return torch.device(choose_device(name))


def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for trim_or_mmap_threshold in (-1, -3):
            ctypes.CDLL(None).mallopt(trim_or_mmap_threshold, 2**30)


def is_out_of_memory(error: RuntimeError) -> bool:
    """The CPU's allocator has no exception of its own."""
    return isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)


def with_halving(work: Callable[[int], T], rows: int) -> tuple[T, int]:
    """`work(rows)`, tried again with half as many while memory runs out; and how many fitted."""
    while True:
        try:
            return work(rows), rows
        except RuntimeError as error:
            if rows == 1 or not is_out_of_memory(error):
                raise
        rows //= 2
