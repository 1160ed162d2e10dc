"""torch's operations that hold weights, as ONNX nodes: in float32 or in int8.

In int8 each row of the input gets a scale of its own, and sums of integers are exact, so a row's
result does not depend on the rest of its batch. ONNX Runtime's own dynamic quantisation has one
scale for the whole batch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.export.graph import Graph, declared, onnx_type
from engine.export.operators import registers

TABLE: dict[str, Callable[..., Any]] = {}
_operator = partial(registers, TABLE)
_STEPS, _ZERO = 127, np.uint8(128)
_FEWEST_IN_INT8 = 2  # outputs; a product with fewer gains nothing


def int8_product(g: Graph, x: Any, bound: float, matrix: Any, scale: Any, *bias: Any) -> str:
    step = bound / _STEPS
    rounded = g("QuantizeLinear", x, step, _ZERO)
    arguments = rounded, matrix, step, scale, _ZERO, "", *bias
    return g("MatMulIntegerToFloat", *arguments, domain="com.microsoft")


@_operator()
def _linear(g: Graph, x: Any, weight: Tensor, bias: Tensor | None = None) -> str:
    if not g.int8 or len(weight) < _FEWEST_IN_INT8:
        product = g("MatMul", x, g.weight(weight, "float.T"))
    else:
        stored = g.weight(weight, "int8.T"), g.weight(weight, "scale.T")
        if bound := g.bounds.get(weight):
            return int8_product(g, x, bound, *stored, "" if bias is None else bias)
        # A row of zeros is divided by zero here, and whatever comes of it multiplied by zero.
        largest = g("ReduceMax", g("Abs", x), [-1])
        product = g("Mul", int8_product(g, g("Div", x, largest), 1, *stored), largest)
    return product if bias is None else g("Add", product, bias)


@_operator()
def _embedding(g: Graph, ids: Any, weight: Tensor, **_: Any) -> str:
    if not g.int8:
        return g("Gather", weight, ids)
    rows = g("Cast", g("Gather", g.weight(weight, "int8"), ids), to=onnx_type(torch.float32))
    return g("Mul", rows, g("Unsqueeze", g("Gather", g.weight(weight, "scale"), ids), [-1]))


@_operator()
def _layer_norm(g: Graph, x: Any, shape: Any, weight: Tensor, bias: Tensor, eps: float) -> str:
    return g("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=eps)


def _lstm(g: Graph, inputs: str, hidden: str, state: Sequence[Any]) -> list[str]:
    write, keep, new, show = g.several(4, "Split", g("Add", inputs, hidden), axis=1, num_outputs=4)
    written = g("Mul", g("Sigmoid", write), g("Tanh", new))
    cell = g("Add", g("Mul", g("Sigmoid", keep), state[1]), written)
    return [g("Mul", g("Sigmoid", show), g("Tanh", cell)), cell]


def _gru(g: Graph, inputs: str, hidden: str, state: Sequence[Any], width: int) -> list[str]:
    x, h = (g.several(2, "Split", gates, [2 * width, width], axis=1) for gates in (inputs, hidden))
    reset, keep = g.several(2, "Split", g("Sigmoid", g("Add", x[0], h[0])), axis=1, num_outputs=2)
    new = g("Tanh", g("Add", x[1], g("Mul", reset, h[1])))
    return [g("Add", new, g("Mul", keep, g("Sub", state[0], new)))]


def _step(g: Graph, inputs: str, state: Sequence[Any], weights: Sequence[Tensor]) -> list[str]:
    """ONNX's own cells have no int8 that keeps rows apart. `weights` are in torch's order."""
    hidden = _linear(g, state[0], *weights[1::2])
    if len(state) == 2:
        return _lstm(g, inputs, hidden, state)
    return _gru(g, inputs, hidden, state, weights[1].shape[1])


@_operator("lstm_cell", "gru_cell")
def _cell(g: Graph, x: Any, state: Any, *weights: Tensor) -> Any:
    parts = state if isinstance(state, tuple) else (state,)
    after = _step(g, _linear(g, x, *weights[::2]), parts, weights)
    return after if isinstance(state, tuple) else after[0]


@_operator("lstm", "gru")
def _sequence(g: Graph, x: Any, state: Any, weights: Sequence[Tensor], *options: Any) -> list[str]:
    _, layers, _, _, bidirectional, batch_first = options
    if layers > 1 or bidirectional or not batch_first:
        raise NotImplementedError("a recurrent layer that is not a `Recurrent`")
    first = [part[0] for part in (state if isinstance(state, tuple) else (state,))]
    inputs = _linear(g, x.transpose(0, 1), *weights[::2])
    example = first[0].example
    g.open_body()
    *before, row = names = [g.new_name() for _ in range(len(first) + 1)]
    after = _step(g, row, before, weights)
    results = [(name, example) for name in (*after, after[0])]
    body = g.close_body([declared(name, example) for name in names], results)
    *ends, outputs = g.several(len(results), "Scan", *first, inputs, body=body, num_scan_inputs=1)
    return [g("Transpose", outputs, perm=[1, 0, 2]), *(g("Unsqueeze", end, [0]) for end in ends)]
