"""Opens a model's graphs, each when it is first run, and gives them their weights."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from engine.backends.hardware import return_freed_memory
from engine.checkpoints.graph_file import Graphs
from engine.checkpoints.weights import SCALE, STEPS, Weights, in_float32, quantize, round_rows
from engine.model.stored import Form, parse_initializer

onnxruntime.disable_telemetry_events()


def _open(graph: bytes, initializers: Mapping[str, NDArray[Any]]) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the parts of a batch have a thread each
    options.log_severity_level = 4  # errors are raised as well
    # Each session's arena would keep its largest batch's memory, and a plan for every shape.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(x) for x in initializers.values()]
    if values:
        options.add_external_initializers(list(initializers), values)
    # A graph may come with someone else's checkpoint, and may name files to be read as tensors.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(Path(__file__).parent)
    )
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class Sessions:
    """Safe to share between threads."""

    def __init__(self, graphs: Graphs, weights: Weights, int8: bool) -> None:
        self._graphs, self._precision = graphs, "int8" if int8 else "float32"
        self._opened: dict[str, tuple[Any, list[str]]] = {}
        self._lock, self._weights = threading.Lock(), dict(weights)
        if int8:  # now, so that the larger form is not kept for graphs that may never be opened
            wanted = [parse_initializer(name) for _, names in graphs.values() for name in names]
            self._weights = quantize(weights, {name for name, form in wanted if "int8" in form})
        self._overflows = (
            int8 and self.run("overflow", np.ones((1, 64), np.float32))[0].min() < 0.99
        )
        if "float32/turns" in graphs:
            self._session("turns")  # which then has its own copy of most of the weights
            for name in graphs["int8/turns"][1]:
                self._weights.pop(parse_initializer(name)[0], None)

    def _in_form(self, name: str, form: Form) -> NDArray[Any]:
        if form.startswith("float"):
            array = in_float32(self._weights, name)
        else:
            matrix, scale = self._weights[name], self._weights[name + SCALE]
            if self._overflows and form.endswith(".T"):
                matrix, scale = round_rows(in_float32(self._weights, name), STEPS // 2)
            array = matrix if form.startswith("int8") else scale.reshape(-1).astype(np.float32)
        return np.ascontiguousarray(array.T if form.endswith(".T") else array)

    def _session(self, name: str) -> tuple[Any, list[str]]:
        with self._lock:
            if name not in self._opened:
                precision = "float32" if name.endswith("_head") else self._precision
                graph, needed = self._graphs[f"{precision}/{name}"]
                session = _open(graph, {n: self._in_form(*parse_initializer(n)) for n in needed})
                self._opened[name] = session, [each.name for each in session.get_inputs()]
                return_freed_memory()
            return self._opened[name]

    def run(self, name: str, *inputs: NDArray[Any] | int) -> list[NDArray[Any]]:
        session, names = self._opened.get(name) or self._session(name)
        arrays = (np.array([x], np.int64) if isinstance(x, int) else x for x in inputs)
        outputs: list[NDArray[Any]] = session.run(None, dict(zip(names, arrays, strict=True)))
        return outputs
