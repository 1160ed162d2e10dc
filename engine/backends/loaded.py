"""Pairs a checkpoint with the back end that is fastest on its device."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import torch

from engine.backends import int8
from engine.backends.base import Backend, TorchBackend
from engine.backends.graphs import GraphBackend
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import Checkpoint, load
from engine.model.config import Precision
from engine.model.seq2seq import Seq2Seq


def backend_for(model: Seq2Seq, precision: Precision = "auto") -> Backend:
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
        return cls(checkpoint, backend_for(checkpoint.model, precision), precision)

    @property
    def name(self) -> str:
        return self.checkpoint.name


def loaded_starter(device: torch.device, precision: Precision) -> LoadedModel:
    """One copy for the process, since its encoder reads every message whichever model answers."""
    return _starter(torch.empty(0, device=device).device, precision)  # `cuda` is `cuda:0`


@cache
def _starter(device: torch.device, precision: Precision) -> LoadedModel:
    return LoadedModel.of(load(Catalog(Path()), STARTER, device), precision)
