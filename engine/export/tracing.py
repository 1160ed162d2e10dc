"""Values that stand in for tensors, and add a node to a graph for each operation on them.

Each carries an example: the real tensor of one small run, which tells its type and rank. Sizes are
traced too, so a graph takes any shape; only a comparison of sizes is settled by the example.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.export import operators, weighted
from engine.export.graph import Graph, declared

_OPERATORS: Mapping[str, Callable[..., Any]] = operators.TABLE | weighted.TABLE


def _examples(tree: Any) -> Any:
    if isinstance(tree, Value):
        return tree.example
    return type(tree)(map(_examples, tree)) if isinstance(tree, list | tuple) else tree


def _apply(graph: Graph, name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if (name := name.strip("_")) not in _OPERATORS:
        raise NotImplementedError(f"the operation {name}")
    result = function(*_examples(args), **{key: _examples(x) for key, x in kwargs.items()})
    names = _OPERATORS[name](graph, *args, **kwargs)
    if isinstance(result, tuple):
        return tuple(Value(graph, *pair) for pair in zip(names, result, strict=True))
    return (Size if isinstance(result, int) else Value)(graph, names, result)


class Value:
    is_cuda, is_nested, device = False, False, torch.device("cpu")

    def __init__(self, graph: Graph, name: Any, example: Any) -> None:
        self.graph, self._name, self.example = graph, name, example

    @property
    def traced_name(self) -> str:
        return self.graph.name_of(self._name)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        flat = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
        graph = next(x.graph for x in flat if isinstance(x, Value))
        return _apply(graph, func.__name__, func, *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(_apply, self.graph, name, getattr(Tensor, name), self)

    def __bool__(self) -> bool:
        raise NotImplementedError("a branch on a tensor's value")

    def __len__(self) -> int:
        raise NotImplementedError("len() of a tensor; .shape[0] can be exported")

    @property
    def dtype(self) -> Any:
        return self.example.dtype

    @property
    def shape(self) -> tuple["Size", ...]:
        return tuple(Size(self.graph, (self, axis), n) for axis, n in enumerate(self.example.shape))

    @property
    def mT(self) -> Any:
        return self.transpose(-2, -1)

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def dim(self) -> int:
        return int(self.example.dim())


def _define(name: str) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Value, f"__{name}__", lambda x, *y: _apply(x.graph, name, function, x, *y))
    setattr(Value, f"__r{name}__", lambda y, x: _apply(y.graph, name, function, x, y))


for _name in "add sub mul truediv floordiv matmul eq ne lt gt ge and invert getitem".split():
    _define(_name)


class Size(Value):
    """A whole number; in the graph, a vector of one."""

    @property
    def traced_name(self) -> str:
        if isinstance(self._name, tuple):  # measured only now, since most sizes are never used
            of, axis = self._name
            self._name = self.graph("Shape", of, start=axis, end=axis + 1)
        return str(self._name)

    def __eq__(self, other: object) -> bool:
        return bool(self.example == _examples(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


def _new(graph: Graph, example: Tensor | int) -> Any:
    return (Size if isinstance(example, int) else Value)(graph, graph.new_name(), example)


def _named(values: Sequence[Value]) -> list[tuple[str, Tensor]]:
    return [(value.traced_name, value.example) for value in values]


def loop(
    times: Any, body: Callable[..., tuple[Any, Sequence[Any], Sequence[Any]]], *carried: Any
) -> list[Any]:
    """ONNX's Loop. `body(step, *carried)` gives whether to go on (None for yes), what to carry,
    which may change its shape, and what to keep. Returns what was kept, stacked by step."""
    graph = times.graph
    kept: list[Value] = []

    def traced(step: str, *names: str) -> tuple[str | None, list[str], list[tuple[str, Tensor]]]:
        inside = [Value(graph, n, x.example) for n, x in zip(names, carried, strict=True)]
        going, after, keep = body(Value(graph, step, torch.tensor(0)), *inside)
        kept.extend(keep)
        name = None if going is None else going.traced_name
        return name, [x.traced_name for x in after], _named(keep)

    names = operators.repeat(graph, times, traced, _named(carried))[len(carried) :]
    return [Value(graph, name, x.example[None]) for name, x in zip(names, kept, strict=True)]


def constant(like: Value, array: np.ndarray[Any, Any]) -> Any:
    return Value(like.graph, array, torch.from_numpy(array))


def trace(graph: Graph, function: Callable[..., Sequence[Any]], *examples: Tensor | int) -> bytes:
    """`function` as a model whose inputs are like `examples`. It returns a list of tensors."""
    inputs = [_new(graph, example) for example in examples]
    with torch.no_grad():
        outputs = function(*inputs)
    given = [torch.tensor([x]) if isinstance(x, int) else x for x in examples]
    declarations = [declared(x.traced_name, each) for x, each in zip(inputs, given, strict=True)]
    return graph.serialize(declarations, _named(outputs))
