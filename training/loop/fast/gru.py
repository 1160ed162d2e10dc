"""A GRU for training on a CPU, where torch's own adds up its weight gradients step by step."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Recurrence(torch.autograd.Function):
    """From the input's part of the gates, [T, B, 3H], to the states, [T, B, H].

    The gates are r, z and n, as in torch's documentation. Products are taken in the input's type,
    and all else in the weights'.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, start: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        steps, width = len(inputs), start.shape[1]
        gates = weight.new_empty(inputs.shape)  # r, z, and the state's part of n
        states = weight.new_empty(steps + 1, *start.shape)
        news = torch.empty_like(states[1:])
        states[0], weight = start, weight.to(inputs.dtype)
        for given, gate, n, h, after in zip(inputs, gates, news, states, states[1:], strict=False):
            # With the weights on the left, MKL takes a step's few rows a third faster.
            torch.add((weight @ h.to(weight.dtype).T).T, bias, out=gate)
            gate[:, :-width].add_(given[:, :-width]).sigmoid_()
            r, z, recalled = gate.chunk(3, -1)
            torch.addcmul(given[:, -width:], r, recalled, out=n).tanh_()
            torch.lerp(n, h, z, out=after)
        ctx.save_for_backward(gates, news, states, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gates, n, states, weight = ctx.saved_tensors
        r, z, recalled = gates.chunk(3, -1)
        # How a state changes with each gate does not depend on later steps, so it is done at once.
        slopes, aten = torch.empty_like(gates), torch.ops.aten
        by_r, by_z, by_recalled = slopes.chunk(3, -1)
        by_n = aten.tanh_backward(1 - z, n)
        torch.mul(by_n, r, out=by_recalled)
        aten.sigmoid_backward(by_n * recalled, r, grad_input=by_r)
        aten.sigmoid_backward(states[:-1] - n, z, grad_input=by_z)

        grads = torch.cat([torch.zeros_like(states[:1]), outer[0]])
        for t in reversed(range(len(n))):
            torch.unflatten(slopes[t], 1, (3, -1)).mul_(grads[t + 1, :, None])
            if t or ctx.needs_input_grad[1]:
                grads[t].addcmul_(grads[t + 1], z[t]).add_(slopes[t].to(weight.dtype) @ weight)
        flat = slopes.flatten(0, 1)
        of_weight = flat.to(weight.dtype).T @ states[:-1].flatten(0, 1).to(weight.dtype)
        of_bias = flat.sum(0)
        torch.mul(by_n, grads[1:], out=by_recalled)
        return slopes, grads[0], of_weight, of_bias


class BatchedGRU(nn.GRU):
    """One layer, one way, batch first: what `Recurrent` asks for."""

    def forward(self, input: Tensor, hx: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        reads, recalls, read_bias, recall_bias = self.parameters()
        inputs = functional.linear(input.transpose(0, 1).contiguous(), reads, read_bias)
        states = _Recurrence.apply(inputs, hx[0], recalls, recall_bias)  # type: ignore[no-untyped-call]
        return states.transpose(0, 1), states[-1:]
