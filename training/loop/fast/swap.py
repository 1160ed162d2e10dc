"""Puts the quicker parts into a model."""

from torch import nn

from training.loop.fast.dropout import ThriftyDropout
from training.loop.fast.gru import BatchedGRU

_FOR_A_CPU: dict[type[nn.Module], type[nn.Module]] = {
    nn.GRU: BatchedGRU,
    nn.Dropout: ThriftyDropout,
}


def use_fast_parts(model: nn.Module) -> None:
    """In place. Only classes change, so the weights keep their names and their addresses."""
    if all(weight.is_cpu for weight in model.parameters()):
        for module in model.modules():
            module.__class__ = _FOR_A_CPU.get(type(module), type(module))
