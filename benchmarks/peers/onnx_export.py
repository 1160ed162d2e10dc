"""Our checkpoint as one ONNX graph, from padded sources to greedy replies.

The loops are in the graph, so a batch costs one call. The recurrent layers are spelled out in
matrix products, because ONNX Runtime has no int8 GRU.
"""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, TensorProto, helper, numpy_helper

from benchmarks.peers.job import REPLY_TOKENS

Weights = dict[str, NDArray[np.float32]]
FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64
_PAD, _BOS = 0, 2
_names = (f"v{number}" for number in count())


class Graph:
    def __init__(self, int8_limit: int | None) -> None:
        """`int8_limit` is the largest quantised weight, or None for float32."""
        self.int8_limit = int8_limit
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, kind: int, shape: list[Any] | None = None) -> str:
        self._inputs.append(helper.make_tensor_value_info(next(_names), kind, shape))
        return str(self._inputs[-1].name)

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self._constants.append(numpy_helper.from_array(np.asarray(value, order="C"), next(_names)))
        return str(self._constants[-1].name)

    def many(self, outputs: int, op: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [next(_names) for _ in range(outputs)]
        self._nodes.append(helper.make_node(op, [*map(self._name, inputs)], names, **attributes))
        return names

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, op, *inputs, **attributes)[0]

    def linear(self, x: str, weight: NDArray[np.float32], *bias: NDArray[np.float32]) -> str:
        """In int8, the fused node that `quantize_dynamic(per_channel=True)` ends up as."""
        if self.int8_limit is None:
            product = self("MatMul", x, weight.T)
            return self("Add", product, *bias) if bias else product
        scale = np.abs(weight).max(1) / np.float32(self.int8_limit)
        packed, zero = np.round(weight.T / scale).astype(np.int8), np.zeros(len(scale), np.int8)
        return self("DynamicQuantizeMatMul", x, packed, scale, zero, *bias, domain="com.microsoft")

    def finish(self, *outputs: tuple[str, int]) -> GraphProto:
        typed = [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs]
        return helper.make_graph(self._nodes, next(_names), self._inputs, typed, self._constants)


def _layer(weights: Weights, name: str) -> list[NDArray[np.float32]]:
    parts = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
    return [weights[f"core.{name}.rnn.{part}_l0"] for part in parts]


def _gru_step(g: Graph, projected: str, hidden: str, layer: list[NDArray[np.float32]]) -> str:
    sizes = np.array([2, 1]) * layer[2].shape[1]
    x_gates, x_new = g.many(2, "Split", projected, sizes, axis=1)
    h_gates, h_new = g.many(2, "Split", g.linear(hidden, *layer[2:]), sizes, axis=1)
    reset, keep = g.many(2, "Split", g("Sigmoid", g("Add", x_gates, h_gates)), axis=1)
    new = g("Tanh", g("Add", x_new, g("Mul", reset, h_new)))
    return g("Add", new, g("Mul", keep, g("Sub", hidden, new)))


def _filled(g: Graph, shape: str, value: NDArray[Any]) -> str:
    return g("ConstantOfShape", shape, value=numpy_helper.from_array(value))


def _read_in_steps(g: Graph, x: str, live: str, layers: list[Any]) -> tuple[str, str]:
    """One bidirectional layer over [S, B, H]: its outputs and its ends."""
    size = g("Concat", g("Shape", x, start=1, end=2), [layers[0][2].shape[1]], axis=0)
    start, found = _filled(g, size, np.zeros(1, np.float32)), []
    for backwards, layer in enumerate(layers):
        body = Graph(g.int8_limit)
        before, projected, counts = body.input(FLOAT), body.input(FLOAT), body.input(FLOAT)
        change = body("Sub", _gru_step(body, projected, before, layer), before)
        after = body("Add", before, body("Mul", counts, change))
        attributes = {
            "body": body.finish((after, FLOAT), (body("Identity", after), FLOAT)),
            "num_scan_inputs": 2,
            "scan_input_directions": [backwards] * 2,
            "scan_output_directions": [backwards],
        }
        found.append(g.many(2, "Scan", start, g.linear(x, *layer[:2]), live, **attributes))
    ends, outputs = zip(*found, strict=True)
    return g("Concat", *outputs, axis=2), g("Concat", *ends, axis=1)


def _read_natively(g: Graph, x: str, live: str, layers: list[Any]) -> tuple[str, str]:
    """The same by ONNX's own GRU, which is always float32 and orders its gates differently."""
    w, w_bias, r, r_bias = (
        np.stack([np.concatenate([np.split(part, 3)[i] for i in (1, 0, 2)]) for part in both])
        for both in zip(*layers, strict=True)
    )
    lengths = g("Cast", g("ReduceSum", live, [0, 2], keepdims=0), to=TensorProto.INT32)
    kind = {"direction": "bidirectional", "hidden_size": r.shape[2], "linear_before_reset": 1}
    outputs, ends = g.many(2, "GRU", x, w, r, np.hstack([w_bias, r_bias]), lengths, **kind)
    return (
        g("Reshape", g("Transpose", outputs, perm=[0, 2, 1, 3]), [0, 0, -1]),
        g("Reshape", g("Transpose", ends, perm=[1, 0, 2]), [0, -1]),
    )


def _decoder_step(
    g: Graph, weights: Weights, depth: int, embedding: str, keys: str, values: str, bias: str
) -> GraphProto:
    token, *before = g.input(INT), *(g.input(FLOAT) for _ in range(depth))
    g.input(INT)  # the position, which only sets the number of steps
    x, after = g("Gather", embedding, token), []
    for number, hidden in enumerate(before):
        layer = _layer(weights, f"decoder.{number}")
        x = _gru_step(g, g.linear(x, *layer[:2]), hidden, layer)
        after.append((x, FLOAT))
    scores = g("Add", g("MatMul", g("Unsqueeze", x, [1]), keys), bias)
    context = g("Squeeze", g("MatMul", g("Softmax", scores), values), [1])
    combine = weights["core.combine.weight"], weights["core.combine.bias"]
    x = g("Tanh", g.linear(g("Concat", x, context, axis=1), *combine))
    logits = g.linear(x, weights["embedding.weight"], weights["output_bias"])
    token = g("ArgMax", logits, axis=1, keepdims=0)
    return g.finish((token, INT), *after, (g("Identity", token), INT))


def export(weights: Weights, depth: int, int8_limit: int | None, native_encoder: bool) -> bytes:
    """[B, S] ids in, [B, T] ids out."""
    g, table = Graph(int8_limit), weights["embedding.weight"]
    source = g.input(INT, ["batch", "length"])
    embedding = g("Identity", table * np.float32(table.shape[1] ** 0.5))
    by_time = g("Transpose", source)
    live = g("Cast", g("Unsqueeze", g("Greater", by_time, _PAD), [2]), to=FLOAT)
    x, ends = g("Gather", embedding, by_time), []
    for number in range(depth):
        layers = [_layer(weights, f"encoder.{number}.{way}") for way in ("ahead", "back")]
        x, end = (_read_natively if native_encoder else _read_in_steps)(g, x, live, layers)
        ends.append(end)
    keys = g("Transpose", g.linear(x, weights["core.attention.key.weight"]), perm=[1, 2, 0])
    values = g("Transpose", x, perm=[1, 0, 2])
    padding = g("Unsqueeze", g("Equal", source, _PAD), [1])
    bias = g("Where", padding, np.float32(-np.inf), np.float32(0))
    step = _decoder_step(Graph(int8_limit), weights, depth, embedding, keys, values, bias)
    first, positions = _filled(g, g("Shape", source, end=1), np.array([_BOS])), range(REPLY_TOKENS)
    *_, tokens = g.many(depth + 2, "Scan", first, *ends, positions, body=step, num_scan_inputs=1)
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = g.finish((g("Transpose", tokens), INT))
    return bytes(helper.make_model(graph, opset_imports=sets, ir_version=8).SerializeToString())
