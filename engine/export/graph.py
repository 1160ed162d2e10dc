"""An ONNX graph under construction, whose weights are named and not stored."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from engine.model.stored import Form, initializer_name

_OPSETS = {"": 20, "com.microsoft": 1}
_IR_VERSION = 9


def array_type(dtype: torch.dtype) -> np.dtype[Any]:
    return torch.empty(0, dtype=dtype).numpy().dtype


def onnx_type(dtype: torch.dtype) -> int:
    return int(helper.np_dtype_to_tensor_dtype(array_type(dtype)))


def declared(name: str, example: Tensor) -> onnx.ValueInfoProto:
    """Of the example's type and rank, and of any size."""
    return helper.make_tensor_value_info(name, onnx_type(example.dtype), [None] * example.dim())


class Graph:
    def __init__(
        self, parameters: Mapping[Tensor, str], bounds: Mapping[Tensor, float | None], int8: bool
    ) -> None:
        """`bounds` gives, for a matrix, the largest magnitude of what it multiplies, if known."""
        self.bounds, self.int8 = bounds, int8
        self.weights: list[str] = []
        """The initializers that have to be supplied when the graph is loaded."""
        self._parameters, self._numbers = parameters, count()
        self._initializers: list[onnx.TensorProto] = []
        self._constants: dict[tuple[str, tuple[int, ...], bytes], str] = {}
        self._bodies: list[list[onnx.NodeProto]] = [[]]  # the whole, and then each open loop's
        self._depths: dict[str, int] = {}

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. One that reads nothing from a loop goes before it, and so runs once."""
        names = list(map(self.name_of, inputs))
        depth = max(self._depths.get(name, 0) for name in names)
        depth = len(self._bodies) - 1 if operator in ("Loop", "Scan", "Identity") else depth
        results = [self.new_name(depth) for _ in range(outputs)]
        self._bodies[depth].append(helper.make_node(operator, names, results, **attributes))
        return results

    def new_name(self, depth: int | None = None) -> str:
        name = f"v{next(self._numbers)}"
        self._depths[name] = len(self._bodies) - 1 if depth is None else depth
        return name

    def name_of(self, value: Any) -> str:
        """Of a name, a traced value, one of the model's weights, or a constant."""
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            if value in self._parameters:
                return self.weight(value, "float")
            if value.is_floating_point():  # it might differ between checkpoints that share a graph
                raise NotImplementedError("a tensor that is neither traced nor a whole weight")
            value = value.numpy()
        if traced := getattr(value, "traced_name", None):
            return str(traced)
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.new_name(0)
            self._initializers.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def weight(self, parameter: Tensor, form: Form) -> str:
        if parameter not in self._parameters:
            raise NotImplementedError("a matrix that is not one of the model's weights")
        name = initializer_name(self._parameters[parameter], form)
        if name not in self.weights:
            shape = tuple(parameter.shape)
            tensor = onnx.TensorProto(
                name=name,
                data_type=onnx_type(torch.int8 if form.startswith("int8") else torch.float32),
                dims=shape[:1] if "scale" in form else shape[::-1] if ".T" in form else shape,
                data_location=onnx.TensorProto.EXTERNAL,
            )
            tensor.external_data.add(key="location", value="supplied")
            self._initializers.append(tensor)
            self.weights.append(name)
        return name

    def open_body(self) -> None:
        self._bodies.append([])

    def close_body(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[tuple[str, Tensor]]
    ) -> onnx.GraphProto:
        """`outputs` are names with their examples."""
        results, made_here = [], {name for node in self._bodies[-1] for name in node.output}
        for name, example in outputs:  # each needs a node of its own in this body
            results.append(declared(name if name in made_here else self("Identity", name), example))
            made_here.discard(name)
        return helper.make_graph(self._bodies.pop(), self.new_name(0), inputs, results)

    def serialize(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[tuple[str, Tensor]]
    ) -> bytes:
        graph = self.close_body(inputs, outputs)
        graph.initializer.extend(self._initializers)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())
