"""The back end for an x86 processor: the same model, built of layers that multiply in int8.

Each row of the input gets a scale of its own, and sums of integers are exact, so a row's result
does not depend on the rest of its batch. A layer rounds its weights when it is first called, so the
parts of a model that are never used cost nothing. torch has no public int8 matrix product.
"""

import warnings
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from engine.backends.pytorch.backend import TorchBackend
from engine.checkpoints.publishing import round_rows
from engine.model.layers import EncoderLayer, Layer, LayerFactory, LayerState, Linear, Recurrent
from engine.model.seq2seq import Seq2Seq

_MINUS_ONE = torch.tensor(-1.0)
_STEPS = 127
_WEIGHT_STEPS = 63  # without VNNI, two products are summed in 16 bits, which 127 would overflow


def _packed_product(weight: Tensor, scale: Tensor, bias: Tensor | None, step: float) -> Layer:
    """fbgemm's product, on weights packed beforehand. torch means to remove it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        zeros = torch.zeros(len(scale), dtype=torch.long)
        quantized = torch._make_per_channel_quantized_tensor(weight, scale.double(), zeros, 0)
    packed = torch.ops.quantized.linear_prepack(quantized, bias)
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default.op

    def product(x: Tensor) -> Tensor:
        # Otherwise torch searches `packed` for overrides, which takes longer than a small product.
        with torch._C.DisableTorchFunction():
            result: Tensor = multiply(x, step, 128, packed)
        return result

    return product


def is_supported() -> bool:
    """Whether this processor and this torch have a matrix product that beats float32."""
    return (
        hasattr(torch, "_make_per_channel_quantized_tensor")
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and bool(torch.cpu.get_capabilities().get("avx2"))
    )


def linear(weight: Tensor, bias: Tensor | None, bound: float | None = None) -> Layer:
    """With a `bound` on the inputs, their scale is fixed; otherwise each row is measured."""
    rounded, scale = round_rows(weight, _WEIGHT_STEPS)
    pack = partial(_packed_product, rounded, scale[:, 0])
    if bound:
        return pack(bias, bound / _STEPS)
    product = pack(None, 1 / _STEPS)

    def row_by_row(x: Tensor) -> Tensor:
        # A row of zeros is divided by zero here, and whatever comes of it multiplied by zero below.
        largest = x.abs().amax(-1, True)
        y = product(x / largest)
        return y.mul_(largest) if bias is None else torch.addcmul(bias, y, largest, out=y)

    return row_by_row


class Int8Linear(Linear):
    @cached_property
    def _product(self) -> Layer:
        return linear(self.weight, self.bias, self.bound)

    def forward(self, input: Tensor) -> Tensor:
        return self._product(input)

    __call__ = forward  # a module's check for hooks adds up over a decoding step


class FrozenNorm(nn.LayerNorm):
    """Looks its weights up once, which otherwise takes as long as to normalise one row."""

    @cached_property
    def _arguments(self) -> tuple[tuple[int, ...], Tensor, Tensor, float]:
        return self.normalized_shape, self.weight, self.bias, self.eps

    def forward(self, input: Tensor) -> Tensor:
        return torch.layer_norm(input, *self._arguments)

    __call__ = forward


class InPlaceGelu(nn.Module):
    """torch's own goes through oneDNN, which plans anew for each shape."""

    def forward(self, x: Tensor) -> Tensor:
        return x.mul_((x * 0.5**0.5).erf_().add_(1)).mul_(0.5)

    __call__ = forward


def _lstm(inputs: Tensor, hidden: Tensor, state: LayerState) -> LayerState:
    write, keep, new, show = hidden.add_(inputs).sigmoid_().unsafe_chunk(4, -1)
    cell = (keep * state[1]).addcmul_(write, new, value=2).sub_(write)
    return torch.addcmul(show.neg(), show, (cell + cell).sigmoid_(), value=2), cell


def _gru(inputs: Tensor, hidden: Tensor, state: LayerState) -> LayerState:
    reset, keep, new = inputs.unsafe_chunk(3, -1)
    hidden_reset, hidden_keep, hidden_new = hidden.unsafe_chunk(3, -1)
    new = torch.addcmul(new, (reset + hidden_reset).sigmoid_(), hidden_new).sigmoid_()
    return (torch.add(_MINUS_ONE, new, alpha=2).lerp_(state[0], (keep + hidden_keep).sigmoid_()),)


class Int8Recurrent(Recurrent):
    """torch's cells take no other matrix product, so their equations are written out above.

    There tanh(x) is 2·sigmoid(2x) - 1, which is several times faster.
    """

    @cached_property
    def step(self) -> Callable[[Tensor, Tensor, LayerState], LayerState]:
        return _lstm if self.cell == "lstm" else _gru

    @cached_property
    def products(self) -> tuple[Layer, Layer]:
        """The gates' terms: from the input, and from the hidden state."""
        weights = [weight.clone() for weight in self.rnn.parameters()]
        for weight in weights:
            weight[2 * self.width : 3 * self.width] *= 2  # in both cells, the gate under a tanh
        of_input, of_state = map(linear, weights[:2], weights[2:], self.bounds)
        return of_input, of_state

    def forward(self, x: Tensor, state: LayerState | None = None) -> tuple[Tensor, LayerState]:
        state = state or self.start(x.new_zeros(len(x), self.width))
        (of_input, of_state), outputs = self.products, []
        for inputs in of_input(x).unbind(1):
            state = self.step(inputs, of_state(state[0]), state)
            outputs.append(state[0])
        return torch.stack(outputs, 1) if outputs[1:] else state[0].unsqueeze(1), state

    __call__ = forward


class Int8EncoderLayer(EncoderLayer):
    """Skips the padding, and takes the steps of both directions together."""

    def forward(self, x: Tensor, mask: Tensor) -> list[Tensor]:
        layers = [layer for layer in self.children() if isinstance(layer, Int8Recurrent)]
        first, (of_input, of_state) = layers[0], zip(*(a.products for a in layers), strict=True)
        # With the longest rows first, those that are still being read are always the first few.
        lengths, order = mask.sum(1).sort(descending=True)
        steps, ranks = mask[order].T.nonzero(as_tuple=True)
        rows, places = order[ranks], [steps, lengths[ranks] - 1 - steps]
        inputs = torch.stack([f(x[rows, at]) for f, at in zip(of_input, places, strict=False)])
        state, found = first.start(x.new_zeros(len(layers), len(x), first.width)), []
        for now in inputs.split_with_sizes(steps.bincount().tolist(), 1):
            if now.shape[1] < state[0].shape[1]:
                state = tuple(part[:, : now.shape[1]] for part in state)
            hidden = [f(h) for f, h in zip(of_state, state[0].unbind(), strict=True)]
            state = first.step(now, torch.stack(hidden), state)
            found.append(state[0])
        return [
            x.new_zeros(*mask.shape, first.width).index_put_((rows, at), states)
            for at, states in zip(places, torch.cat(found, 1), strict=False)
        ]


# In float32, sums would vary with the batch's shape by enough to round to another integer.
INT8_LAYERS = LayerFactory(
    Int8Linear, Int8Recurrent, FrozenNorm, InPlaceGelu, Int8EncoderLayer, sums_in_float64=True
)


class Int8Backend(TorchBackend):
    def __init__(self, model: Seq2Seq) -> None:
        super().__init__(model.rebuilt(INT8_LAYERS))
