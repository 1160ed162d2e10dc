"""Pairs a checkpoint with the back end that is fastest on its device."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from engine.backends.base import Backend
from engine.backends.hardware import CPU, Device
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import Checkpoint, load
from engine.model.config import Precision


def backend_for(checkpoint: Checkpoint, precision: Precision = "auto") -> Backend:
    import torch

    from engine.backends import int8
    from engine.backends.graphs import GraphBackend
    from engine.backends.pytorch.backend import TorchBackend

    model = checkpoint.model
    # A model from the PyTorch tutorial must go on saying exactly what it said there.
    exact = precision == "float32" or model.config.bridge == "listed"
    if model.device.type == "cuda":
        # As fast as bfloat16 and more exact, and torch keeps cuDNN's weights ready only in it.
        half = not exact and torch.cuda.get_device_capability(model.device) >= (7, 0)
        return GraphBackend(model, torch.float16 if half else torch.float32)
    return int8.Int8Backend(model) if not exact and int8.is_supported() else TorchBackend(model)


@dataclass(frozen=True)
class LoadedModel:
    checkpoint: Checkpoint
    backend: Backend
    precision: Precision = "auto"

    @classmethod
    def of(cls, checkpoint: Checkpoint, precision: Precision = "auto") -> Self:
        return cls(checkpoint, backend_for(checkpoint, precision), precision)

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def device(self) -> Device:
        return self.checkpoint.device


def loaded_starter(device: Device = CPU, precision: Precision = "auto") -> LoadedModel:
    """One copy for the process, since its encoder reads every message whichever model answers."""
    return _starter(str(device), precision)


@cache
def _starter(device: Device, precision: Precision) -> LoadedModel:
    return LoadedModel.of(load(Catalog(Path()), STARTER, device), precision)
