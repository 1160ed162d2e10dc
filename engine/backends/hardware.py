"""Chooses the device, and tunes the process. torch is imported only where it may find a GPU."""

import ctypes
import logging
import os
import platform
import sys
import warnings
from functools import cache
from importlib.util import find_spec

from engine.errors import BackchatError, how_to_install

Device = str
"""`cpu` or `cuda:N`."""
CPU: Device = "cpu"
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_M_ARENA_MAX = -8
log = logging.getLogger(__name__)


def avoid_triton() -> None:
    """Call before importing torch, or it hands some of a GPU's work to Triton and a C compiler."""
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")


def tune_for_talking() -> None:
    """Call before importing numpy or starting a thread.

    numpy's idle threads would spin on the model's cores, and glibc would give each of our threads
    a heap that keeps the memory of its largest batch.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """Loading and large batches free much, and glibc would keep it for later."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _has_driver() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


@cache
def gpu_problem(index: int = 0) -> str | None:
    """Why that GPU cannot be used, or None once it has computed something.

    A card may be visible and yet too old for this build of torch, or have too old a driver.
    """
    if not find_spec("torch"):
        return f"torch is not installed; {how_to_install('train')}"
    avoid_triton()
    import torch

    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return "this is torch's build for the CPU; install its CUDA build"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            ones = torch.ones(2, 2, device=f"cuda:{index}")
            (ones @ ones).sum().item()
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            # torch gives the plainer reason, such as the card's age, in a warning.
            reason = str(caught[0].message) if caught else str(error).partition("\n")[0]
            return " ".join(reason.split())[:400]
    return None


def why_not_the_gpu() -> str | None:
    """Why `auto` means the CPU although this machine has NVIDIA's driver; otherwise None."""
    return gpu_problem() if _has_driver() else None


@cache
def _automatic() -> Device:
    if problem := why_not_the_gpu():
        log.warning("Using the CPU, because the GPU cannot be used: %s", problem)
    return "cuda:0" if _has_driver() and not problem else CPU


def choose_device(name: str) -> Device:
    """From `auto`, `cpu`, `cuda` or `cuda:N`."""
    if name in ("auto", CPU):
        return _automatic() if name == "auto" else CPU
    kind, _, index = (name if name != "cuda" else "cuda:0").partition(":")
    known = kind == "cuda" and index.isdecimal() and int(index) < 128
    if problem := gpu_problem(int(index)) if known else "a GPU is named cuda or cuda:N":
        raise BackchatError(
            f"There is no device {name!r} here ({problem}); "
            "set BACKCHAT_DEVICE or --device to auto or cpu"
        )
    return f"cuda:{int(index)}"
