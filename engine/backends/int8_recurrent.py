"""Stand-ins for the recurrent layers, because torch's cells accept no product but their own.

tanh(x) is written as 2·sigmoid(2x) - 1, which is several times faster.
"""

import torch
from torch import Tensor, nn

from engine.backends.int8 import linear
from engine.model.recurrent import LayerState, Reader, Recurrent

_MINUS_ONE = torch.tensor(-1.0)


def _lstm(inputs: Tensor, recalled: Tensor, state: LayerState) -> LayerState:
    write, keep, new, show = recalled.add_(inputs).sigmoid_().unsafe_chunk(4, -1)
    cell = (keep * state[1]).addcmul_(write, new, value=2).sub_(write)
    return torch.addcmul(show.neg(), show, (cell + cell).sigmoid_(), value=2), cell


def _gru(inputs: Tensor, recalled: Tensor, state: LayerState) -> LayerState:
    reset, keep, new = inputs.unsafe_chunk(3, -1)
    recalled_reset, recalled_keep, recalled_new = recalled.unsafe_chunk(3, -1)
    new = torch.addcmul(new, (reset + recalled_reset).sigmoid_(), recalled_new).sigmoid_()
    return (torch.add(_MINUS_ONE, new, alpha=2).lerp_(state[0], (keep + recalled_keep).sigmoid_()),)


class Int8Recurrent:
    def __init__(self, layer: Recurrent, input_bound: float | None, bound: float) -> None:
        rnn, self.start = layer.rnn, layer.start
        self.width, self.step = rnn.hidden_size, _lstm if isinstance(rnn, nn.LSTM) else _gru
        of_input, of_state, input_bias, state_bias = (weight.clone() for weight in rnn.parameters())
        for weight in (of_input, of_state, input_bias, state_bias):
            weight[2 * self.width : 3 * self.width] *= 2  # in both cells, the gate under a tanh
        self.read = linear(of_input, input_bias, input_bound)
        self.recall = linear(of_state, state_bias, bound)

    def __call__(self, x: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        outputs = []
        for inputs in self.read(x).unbind(1):
            state = self.step(inputs, self.recall(state[0]), state)
            outputs.append(state[0])
        return torch.stack(outputs, 1) if outputs[1:] else state[0].unsqueeze(1), state


class Int8Reader:
    """Skips the padding, and takes the steps of both directions together."""

    def __init__(self, reader: Reader, input_bound: float | None, bound: float) -> None:
        layers = [layer for layer in (reader.ahead, reader.back) if layer is not None]
        self._layers = [Int8Recurrent(layer, input_bound, bound) for layer in layers]

    def __call__(self, x: Tensor, mask: Tensor) -> list[Tensor]:
        layers, first = self._layers, self._layers[0]
        # With the longest rows first, those that are still being read are always the first few.
        lengths, order = mask.sum(1).sort(descending=True)
        steps, ranks = mask[order].T.nonzero(as_tuple=True)
        rows, places = order[ranks], [steps, lengths[ranks] - 1 - steps]
        inputs = torch.stack(
            [layer.read(x[rows, at]) for layer, at in zip(layers, places, strict=False)]
        )
        state, found = first.start(x.new_zeros(len(layers), len(x), first.width)), []
        for now in inputs.split_with_sizes(steps.bincount().tolist(), 1):
            if now.shape[1] < state[0].shape[1]:
                state = tuple(part[:, : now.shape[1]] for part in state)
            recalled = [layer.recall(h) for layer, h in zip(layers, state[0].unbind(), strict=True)]
            state = first.step(now, torch.stack(recalled), state)
            found.append(state[0])
        return [
            x.new_zeros(*mask.shape, first.width).index_put_((rows, at), states)
            for at, states in zip(places, torch.cat(found, 1), strict=False)
        ]
