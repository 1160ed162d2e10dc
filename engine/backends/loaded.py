"""Pairs a checkpoint with the back end that is fastest on its device."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from engine.backends.base import Backend
from engine.backends.hardware import CPU, Device, return_freed_memory
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import Checkpoint, load
from engine.checkpoints.graph_file import graphs_for
from engine.checkpoints.manifest import ENCODER
from engine.errors import CheckpointError, how_to_install
from engine.model.config import Precision

log = logging.getLogger(__name__)


def _on_gpu(checkpoint: Checkpoint, exact: bool) -> Backend:
    import torch

    from engine.backends.graphs import GraphBackend

    model = checkpoint.model
    # As fast as bfloat16 and more exact, and torch keeps cuDNN's weights ready only in it.
    half = not exact and torch.cuda.get_device_capability(model.device) >= (7, 0)
    return GraphBackend(model, torch.float16 if half else torch.float32)


def _on_cpu(checkpoint: Checkpoint, exact: bool) -> Backend:
    from engine.backends.onnx.backend import OnnxBackend

    weights = checkpoint.read_weights()
    backend = OnnxBackend(graphs_for(checkpoint, weights), weights, int8=not exact)
    del weights
    return_freed_memory()
    return backend


def backend_for(checkpoint: Checkpoint, precision: Precision = "auto") -> Backend:
    # A model from the PyTorch tutorial must go on saying exactly what it said there.
    exact = precision == "float32" or checkpoint.manifest.model.bridge == "listed"
    if checkpoint.device != CPU:
        return _on_gpu(checkpoint, exact)
    try:
        return _on_cpu(checkpoint, exact)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            raise CheckpointError(
                f"Checkpoint {checkpoint.name!r} has no graphs for this version yet, and making "
                f"them, which is done once, needs torch; {how_to_install('train')}"
            ) from None
        if error.name not in ("onnx", "onnxruntime") or not find_spec("torch"):
            raise
        cause = f"{error.name} is not installed"
    except NotImplementedError as error:
        cause = f"it cannot be exported, because of {error}"
    from engine.backends.pytorch.backend import TorchBackend

    log.warning("Running %r in PyTorch, which is slower: %s", checkpoint.name, cause)
    return TorchBackend(checkpoint.model)


@dataclass(frozen=True)
class LoadedModel:
    checkpoint: Checkpoint
    backend: Backend
    precision: Precision = "auto"
    encoder: "LoadedModel | None" = None
    """For a voice, the model whose sentence encoder searches its bank."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, precision: Precision = "auto") -> Self:
        encoder = _encoder_of(checkpoint, precision) if checkpoint.voice else None
        return cls(checkpoint, backend_for(checkpoint, precision), precision, encoder)

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def device(self) -> Device:
        return self.checkpoint.device


def _encoder_of(voice: Checkpoint, precision: Precision) -> LoadedModel:
    """The shipped starter, while it is the one that made the bank; else the voice's own copy."""
    if voice.catalog.manifest(STARTER).weights_sha256 == voice.manifest.encoder_sha256:
        return loaded_starter(voice.device, precision)
    with voice.catalog.inside(voice.name) as own:
        return LoadedModel.of(load(own, ENCODER, voice.device), precision)


def loaded_starter(device: Device = CPU, precision: Precision = "auto") -> LoadedModel:
    """One copy for the process, since its encoder reads every message whichever model answers."""
    return _starter(str(device), precision)


@cache
def _starter(device: Device, precision: Precision) -> LoadedModel:
    return LoadedModel.of(load(Catalog(Path()), STARTER, device), precision)
