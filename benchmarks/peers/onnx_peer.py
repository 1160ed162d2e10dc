"""ONNX Runtime, decoding with our own weights."""

from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

from benchmarks.peers.job import CHECKPOINT, Decode, Ids, Job, Setting
from benchmarks.peers.onnx_export import Weights, export


def _weights(job: Job) -> Weights:
    return load_file(Path(job.folder, CHECKPOINT, "weights.safetensors"))


def choices(job: Job, task: str) -> dict[str, list[object]]:
    return {"encoder": ["MatMul", "GRU"], "threads": [*job.thread_counts()]}


def parameters(job: Job) -> int:
    return sum(weight.size for weight in _weights(job).values())


def decoder(job: Job, setting: Setting) -> Decode:
    # Without int8 instructions, sums of full-range products saturate; hence `reduce_range`.
    limit = None if setting["dtype"] == "float32" else 127 if "int8" in job.native else 63
    graph = export(_weights(job), job.layers, limit, setting["encoder"] == "GRU")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setting["threads"]
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name

    def decode(sources: list[Ids]) -> list[Ids]:
        padded = np.zeros((len(sources), max(map(len, sources))), np.int64)
        for row, source in zip(padded, sources, strict=True):
            row[: len(source)] = source
        return session.run(None, {name: padded})[0].tolist()

    return decode
