"""Measures what the machine can do at best: `python -m benchmarks.hardware [--device cuda]`.

The ceilings are the best rates that torch and ONNX Runtime reach on large, square work. They are
not the data sheet's, which no program reaches.
"""

import math
import platform
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import typer

from engine.backends.device import pick_device, training_dtype

_SECONDS = 0.4
_INT8_FLAGS = "avx512_vnni", "avx_vnni", "dot"
_CACHE_BYTES, _MEMORY_BYTES = 8 * 2**20, 2**30


@dataclass(frozen=True)
class Ceilings:
    flops: dict[str, float]
    """A second, by number type; a multiply-add counts as two."""
    cache: float
    """Bytes read a second from 8 MiB, which is about a decoder's weights in int8."""
    memory: float

    def __str__(self) -> str:
        rates = ", ".join(f"{rate / 1e9:,.0f} in {name}" for name, rate in self.flops.items())
        reads = f"{self.cache / 1e9:,.0f} from cache, {self.memory / 1e9:,.0f} from memory"
        return f"GFLOP/s: {rates}. GB/s: {reads}."


def describe(device: torch.device) -> str:
    name, flags = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if flags.exists() and (found := re.search(r"model name\s*: (.*)", flags.read_text())):
        name = found[1]
    kind = torch.backends.cpu.get_cpu_capability()
    host = f"{name} ({kind}), {torch.get_num_threads()} threads, torch {torch.__version__}"
    return f"{torch.cuda.get_device_name(device)} on {host}" if device.type == "cuda" else host


def native_types(device: torch.device) -> list[str]:
    """The number types that the device has matrix instructions for."""
    has = {
        "float32": True,
        "bfloat16": training_dtype(device) == torch.bfloat16,
        "int8": device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, _INT8_FLAGS)),
    }
    return [name for name, present in has.items() if present]


def _calls_a_second(work: Callable[[], object], device: torch.device) -> float:
    """From the quickest call: noise only ever slows one down."""
    quickest, deadline, calls = math.inf, time.perf_counter() + _SECONDS, 0
    while calls < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        quickest, calls = min(quickest, time.perf_counter() - started), calls + 1
    return 1 / quickest


def _int8_product(side: int) -> Callable[[], object]:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    matrix = torch.randint(64, (side, side), dtype=torch.int8).numpy()
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "matrix"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, matrix.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, matrix.shape)],
        [numpy_helper.from_array(matrix, "matrix")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return partial(session.run, None, {"x": matrix.view("uint8")})


def _bandwidth(size: int, device: torch.device) -> float:
    # Read many times in one call, so that starting the call is not what is measured.
    passes = max(1, (8 if device.type == "cuda" else 1) * 2**28 // size)
    block = torch.ones(size // 4, device=device).expand(passes, -1)
    return size * passes * _calls_a_second(partial(block.sum, 1), device)


def measure(device: torch.device) -> Ceilings:
    side = 8192 if device.type == "cuda" else 1024
    products = {"int8": [_int8_product(side)]} if device.type == "cpu" else {}
    for name in native_types(device):
        if name != "int8":
            matrix = torch.randn(side, side, device=device).to(getattr(torch, name))
            products[name] = [partial(torch.mm, matrix, other) for other in (matrix, matrix.T)]
    flops = {
        name: 2 * side**3 * max(_calls_a_second(work, device) for work in ways)
        for name, ways in products.items()
    }
    return Ceilings(
        dict(sorted(flops.items(), key=lambda item: item[1])),
        _bandwidth(_CACHE_BYTES, device),
        _bandwidth(_MEMORY_BYTES, device),
    )


def main(device: str = "cpu") -> None:
    chosen = pick_device(device)
    typer.echo(f"{describe(chosen)}\n{measure(chosen)}")


if __name__ == "__main__":
    typer.run(main)
