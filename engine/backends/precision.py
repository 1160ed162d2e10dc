"""The copy of a model that decodes, in the precision that is fastest on its device."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from engine.backends import int8
from engine.backends.int8_recurrent import Int8Reader, Int8Recurrent
from engine.model.attention import Attention
from engine.model.config import ModelConfig
from engine.model.recurrent import Reader, Recurrent
from engine.model.seq2seq import Seq2Seq


def fastest(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        # As fast as bfloat16 and more exact, and torch keeps cuDNN's weights ready only in it.
        native = torch.cuda.get_device_capability(device) >= (7, 0)
        return torch.float16 if native else torch.float32
    return torch.int8 if int8.kernel() else torch.float32


def _bounds(name: str, config: ModelConfig) -> tuple[float | None, float]:
    """How large the inputs of a layer can be, if that is known; and a recurrent layer's state."""
    if config.layout == "residual":
        return (1 if name.endswith(".mix") else None), 1
    summed = 2 if config.bidirectional and config.bridge != "joined" else 1
    encodes, first = name.startswith("core.encoder"), ".0." in f"{name}."
    own = 1 if encodes else summed
    return (None if first else own), own


def _in_int8(name: str, layer: nn.Module, config: ModelConfig) -> Any:
    inputs, state = _bounds(name, config)
    match layer:
        case Reader():
            return Int8Reader(layer, inputs, state)
        case Recurrent():
            return Int8Recurrent(layer, inputs, state)
        case nn.Linear() if name.endswith(".energy"):
            return layer.double()
        case nn.Linear():
            return int8.linear(layer.weight, layer.bias, inputs)
        case nn.GELU():  # torch's own goes through oneDNN, which plans anew for each shape
            return lambda x: x.mul_((x * 0.5**0.5).erf_().add_(1)).mul_(0.5)
        case Attention():
            # In float32 its sums would vary with the batch's shape, by enough to round differently.
            layer.in_float64 = True
    return None


def _unchanged(x: Tensor) -> Tensor:
    return x


def _in_turn(layers: list[Callable[[Tensor], Tensor]], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def _streamline(name: str, layer: Any, swap: Callable[[str, nn.Module], Any]) -> Any:
    """Puts plain functions and attributes in place of modules, each of which costs microseconds."""
    if swapped := swap(name, layer):
        return swapped
    if isinstance(layer, nn.Dropout | nn.Dropout1d | nn.Identity):
        return _unchanged
    if isinstance(layer, nn.LayerNorm):
        shape, weight, bias, eps = layer.normalized_shape, layer.weight, layer.bias, layer.eps
        return lambda x: torch.layer_norm(x, shape, weight, bias, eps)
    parts = {key: _streamline(f"{name}.{key}", part, swap) for key, part in layer.named_children()}
    if isinstance(layer, nn.ModuleList):
        return list(parts.values())
    if isinstance(layer, nn.Sequential):
        return partial(_in_turn, list(parts.values()))
    vars(layer).update(parts)
    return layer


def for_decoding(model: Seq2Seq, dtype: torch.dtype) -> Seq2Seq:
    """`model` itself is left as it is; the weights that need no change are shared with it."""
    shared = {id(weight): nn.Parameter(weight.detach(), False) for weight in model.parameters()}
    fast = copy.deepcopy(model, shared).eval()
    if dtype == torch.int8:
        _streamline("core", fast.core, partial(_in_int8, config=model.config))
        tanh = 1 if model.config.layout == "classic" and model.config.attention != "none" else None
        fast.head = int8.linear(fast.output_weight, fast.output_bias, tanh)
    else:
        _streamline("core", fast.core, lambda *_: None)
        fast.to(dtype)
    vars(fast).update(word_dropout=_unchanged, core=fast.core, embedding=fast.embedding)
    return fast
