"""torch's operations that hold no weights, by name, as ONNX nodes.

Each takes the graph and torch's own arguments, and returns its result's name.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import numpy_helper
from torch import Tensor

from engine.export.graph import Graph, array_type, declared, onnx_type

TABLE: dict[str, Callable[..., Any]] = {}
_END = 2**62


def registers(table: dict[str, Callable[..., Any]], *names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        table.update(dict.fromkeys(names or [function.__name__.strip("_")], function))
        return function

    return register


_operator = partial(registers, TABLE)


def repeat(
    g: Graph, times: Any, body: Callable[..., Any], carried: Sequence[tuple[str, Tensor]]
) -> list[str]:
    """ONNX's Loop, over names with their examples; see `tracing.loop`. Returns all its outputs."""
    count, examples = g("Squeeze", times), [example for _, example in carried]
    g.open_body()
    given = [(g.new_name(), x) for x in (torch.tensor(0), torch.tensor(True), *examples)]
    step, always, *names = (name for name, _ in given)
    going, after, kept = body(step, *names)
    outputs = [(going or always, torch.tensor(True)), *zip(after, examples, strict=True), *kept]
    inside = g.close_body([declared(*each) for each in given], outputs)
    return g.several(len(outputs) - 1, "Loop", count, True, *(n for n, _ in carried), body=inside)


def _example(x: Any) -> Any:
    return getattr(x, "example", x)


def _cast(g: Graph, x: Any, dtype: torch.dtype) -> Any:
    if isinstance(x, int | float):
        return np.array(x, array_type(dtype))
    same = getattr(_example(x), "dtype", torch.int64) == dtype
    return x if same else g("Cast", x, to=onnx_type(dtype))


def _alike(g: Graph, x: Any, y: Any) -> list[Any]:
    dtype = torch.result_type(_example(x), _example(y))
    return [_cast(g, x, dtype), _cast(g, y, dtype)]


def _countable(g: Graph, x: Any) -> Any:
    return _cast(g, x, torch.int64) if x.dtype == torch.bool else x


def _sizes(g: Graph, *sizes: Any) -> Any:
    sizes = tuple(sizes[0]) if isinstance(sizes[0], tuple | list) else sizes
    if all(isinstance(size, int) for size in sizes):
        return list(sizes)
    return g("Concat", *([size] if isinstance(size, int) else size for size in sizes), axis=0)


def _binary(name: str, g: Graph, x: Any, y: Any) -> str:
    return g(name, *_alike(g, x, y))


for _ours, _theirs in {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "truediv": "Div",
    "floordiv": "Div",  # only of whole numbers that are not negative
    "matmul": "MatMul",
    "eq": "Equal",
    "lt": "Less",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "and": "And",
}.items():
    TABLE[_ours] = partial(_binary, _theirs)

TABLE |= {
    "ne": lambda g, x, y: g("Not", _binary("Equal", g, x, y)),
    "invert": lambda g, x: g("Not", x),
    "tanh": lambda g, x: g("Tanh", x),
    "sigmoid": lambda g, x: g("Sigmoid", x),
    "relu": lambda g, x, inplace=False: g("Relu", x),
    "gelu": lambda g, x, approximate="none": g("Gelu", x, approximate=approximate),
    "softmax": lambda g, x, dim: g("Softmax", x, axis=dim),
    "log_softmax": lambda g, x, dim: g("LogSoftmax", x, axis=dim),
    "contiguous": lambda g, x: x,
    "dropout": lambda g, x, *_, **__: x,  # a model is exported for inference
    "dropout1d": lambda g, x, *_, **__: x,
    "to": _cast,
    "float": lambda g, x: _cast(g, x, torch.float32),
    "where": lambda g, condition, x, y: g("Where", condition, *_alike(g, x, y)),
    "masked_fill": lambda g, x, mask, value: g("Where", mask, _cast(g, value, x.dtype), x),
    "cat": lambda g, parts, dim=0: g("Concat", *parts, axis=dim),
    "permute": lambda g, x, *order: g("Transpose", x, perm=order),
    "reshape": lambda g, x, *sizes: g("Reshape", x, _sizes(g, *sizes)),
    "view_as": lambda g, x, other: g("Reshape", x, g("Shape", other)),
    "squeeze": lambda g, x, dim: g("Squeeze", x, [dim]),
    "flip": lambda g, x, dim: g("Slice", x, [-1], [-_END], [dim], [-1]),
    "tril": lambda g, x: g("Trilu", x, upper=0),
    "index_select": lambda g, x, dim, index: g("Gather", x, index, axis=dim),
    "gather": lambda g, x, dim, index: g("GatherElements", x, index, axis=dim),
    "nonzero": lambda g, x: g("Transpose", g("NonZero", x)),
    "cumsum": lambda g, x, dim: g("CumSum", _countable(g, x), dim),
    "mean": lambda g, x, dim: g("ReduceMean", x, [dim], keepdims=0),
    "amax": lambda g, x, dim: g("ReduceMax", x, [dim], keepdims=0),
    "argmax": lambda g, x, dim: g("ArgMax", x, axis=dim, keepdims=0),
    "topk": lambda g, x, k: g.several(2, "TopK", x, _sizes(g, k)),
    "chunk": lambda g, x, parts, dim: g.several(parts, "Split", x, axis=dim, num_outputs=parts),
    "any": lambda g, x: g("Greater", g("ReduceSum", _countable(g, x), keepdims=0), 0),
    "zeros_like": lambda g, x: _zeros(g, g("Shape", x), x.dtype),
    "new_zeros": lambda g, x, *sizes: _zeros(g, _sizes(g, *sizes), x.dtype),
    "arange": lambda g, end, device=None: g("Range", 0, g("Squeeze", end), 1),
}


def _zeros(g: Graph, shape: Any, dtype: torch.dtype) -> str:
    zero = numpy_helper.from_array(np.zeros(1, array_type(dtype)))
    return g("ConstantOfShape", shape, value=zero)


@_operator()
def _sum(g: Graph, x: Any, dim: int, keepdim: bool = False) -> str:
    return g("ReduceSum", _countable(g, x), [dim], keepdims=int(keepdim))


@_operator()
def _clamp(g: Graph, x: Any, min: float | None = None, max: float | None = None) -> str:
    return g(
        "Clip", x, *("" if limit is None else _cast(g, limit, x.dtype) for limit in (min, max))
    )


@_operator()
def _transpose(g: Graph, x: Any, first: int, second: int) -> str:
    order = list(range(x.dim()))
    order[first], order[second] = order[second], order[first]
    return g("Transpose", x, perm=order)


@_operator()
def _flatten(g: Graph, x: Any, start: int = 0, end: int = -1) -> str:
    # To Reshape, 0 means the size that the axis has.
    return g("Reshape", x, _sizes(g, *[0] * start, -1, *x.shape[end % x.dim() + 1 :]))


@_operator()
def _unflatten(g: Graph, x: Any, dim: int, sizes: Sequence[Any]) -> str:
    return g("Reshape", x, _sizes(g, *[0] * dim, *sizes, *x.shape[dim + 1 :]))


@_operator()
def _unbind(g: Graph, x: Any) -> list[str]:
    """Along an axis whose size is fixed."""
    return [g("Gather", x, index, axis=0) for index in range(len(x.example))]


@_operator()
def _split(g: Graph, x: Any, size: int, dim: int = 0) -> list[Any]:
    if x.example.shape[dim] != size:
        raise NotImplementedError("a split into a number of parts that may vary")
    return [x]


@_operator()
def _getitem(g: Graph, x: Any, index: Any) -> Any:
    index = list(index) if isinstance(index, tuple) else [index]
    if all(hasattr(each, "example") for each in index):  # x[rows] or x[rows, columns]
        return g("GatherND", x, g("Concat", *(g("Unsqueeze", i, [-1]) for i in index), axis=-1))
    if index[0] is Ellipsis:
        index[:1] = [slice(None)] * (x.dim() - sum(each is not None for each in index[1:]))
    axis = 0
    for each in index:
        if isinstance(each, int):
            x = g("Gather", x, each, axis=axis)
            continue
        if each is None:
            x = g("Unsqueeze", x, [axis])
        elif not isinstance(each, slice) or each.step:
            raise NotImplementedError("this kind of index")
        elif each != slice(None):
            x = g("Slice", x, [each.start or 0], [_END if each.stop is None else each.stop], [axis])
        axis += 1
    return x


@_operator()
def _normalize(g: Graph, x: Any, p: float, dim: int, eps: float, out: None = None) -> str:
    return g("LpNormalization", x, axis=dim, p=int(p))


@_operator()
def _scaled_dot_product_attention(g: Graph, query: Any, key: Any, value: Any, visible: Any) -> str:
    scores = g("MatMul", query * query.example.shape[-1] ** -0.5, key.mT)
    return g("MatMul", g("Softmax", g("Add", scores, g("Where", visible, 0.0, -np.inf))), value)
