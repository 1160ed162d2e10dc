"""Linear layers that multiply in 8-bit integers, for decoding on an x86 processor.

Each row of the input gets a scale of its own, and sums of integers are exact, so a row's result
does not depend on the rest of its batch.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
"""A linear layer that first rounds its inputs, which lie within a known bound, to integers."""
_STEPS = 127
_WEIGHT_STEPS = 63  # without VNNI, two products are summed in 16 bits, which 127 would overflow


def by_int_mm(weight: Tensor, scale: Tensor, bias: Tensor | None, step: float) -> Product:
    """What will remain of int8 in torch. It is fast only with AVX-512 VNNI."""
    columns, scale = weight.T, scale * step

    def product(x: Tensor) -> Tensor:
        rounded = x.flatten(0, -2).mul(1 / step).round_().to(torch.int8)
        y = torch._int_mm(rounded, columns).view(*x.shape[:-1], -1) * scale
        return y if bias is None else y.add_(bias)

    return product


def by_fbgemm(weight: Tensor, scale: Tensor, bias: Tensor | None, step: float) -> Product:
    """One call, on weights packed beforehand, and fast on AVX2 too. torch means to remove it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        zeros = torch.zeros(len(scale), dtype=torch.long)
        quantized = torch._make_per_channel_quantized_tensor(weight, scale.double(), zeros, 0)
    packed = torch.ops.quantized.linear_prepack(quantized, bias)
    kernel = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default.op

    def product(x: Tensor) -> Tensor:
        # Otherwise torch searches `packed` for overrides, which takes longer than a small product.
        with torch._C.DisableTorchFunction():
            result: Tensor = kernel(x, step, 128, packed)
        return result

    return product


@cache
def kernel() -> Callable[[Tensor, Tensor, Tensor | None, float], Product] | None:
    """The one for this processor, if any beats float32 on it."""
    has_fbgemm = hasattr(torch, "_make_per_channel_quantized_tensor") and (
        torch.backends.quantized.engine in ("x86", "fbgemm")
    )
    if has_fbgemm and torch.cpu._is_avx2_supported():
        return by_fbgemm
    return by_int_mm if torch.cpu._is_vnni_supported() else None


def round_rows(weight: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """A matrix as integers within ±`steps`, and each row's scale, [rows, 1]."""
    scale = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / steps
    return (weight / scale).round().to(torch.int8), scale


def linear(weight: Tensor, bias: Tensor | None, bound: float | None = None) -> Product:
    """Where the model itself keeps the inputs within `bound`, rows need no measuring."""
    rounded, scale = round_rows(weight, _WEIGHT_STEPS)
    pack = partial(kernel() or by_int_mm, rounded, scale[:, 0])
    if bound:
        return pack(bias, bound / _STEPS)
    product = pack(None, 1 / _STEPS)

    def row_by_row(x: Tensor) -> Tensor:
        # A row of zeros is divided by zero here, and whatever comes of it multiplied by zero below.
        largest = x.abs().amax(-1, True)
        y = product(x / largest)
        return y.mul_(largest) if bias is None else torch.addcmul(bias, y, largest, out=y)

    return row_by_row
