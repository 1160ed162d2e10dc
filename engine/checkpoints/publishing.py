"""Writes a trained model as a checkpoint."""

import hashlib
from datetime import UTC, datetime

import safetensors.torch
import torch
from torch import Tensor

from engine.checkpoints.bank import Bank
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.folder import write_atomically
from engine.checkpoints.manifest import (
    BANK,
    FORMAT,
    MANIFEST,
    TOKENIZER,
    WEIGHTS,
    Manifest,
    Provenance,
)
from engine.checkpoints.weights import SCALE
from engine.errors import CheckpointError
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import Tokenizer


def storable(model: torch.nn.Module) -> dict[str, Tensor]:
    """Cloned, because cuDNN keeps a layer's matrices in one buffer, which safetensors refuses."""
    return {key: value.cpu().clone() for key, value in model.state_dict().items()}


def round_rows(weight: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """A matrix as integers within ±`steps`, and each row's scale, [rows, 1]."""
    scale = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / steps
    return (weight / scale).round().to(torch.int8), scale


def quantize(weights: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """Each matrix under `prefix` as int8 with one scale a row: a quarter of the size."""
    packed = dict(weights)
    for name, weight in weights.items():
        if weight.dim() == 2 and name.startswith(prefix):
            packed[name], packed[name + SCALE] = round_rows(weight, 127)
    return packed


def publish(
    catalog: Catalog,
    name: str,
    model: Seq2Seq,
    tokenizer: Tokenizer,
    provenance: Provenance,
    int8: bool = False,
    bank: Bank | None = None,
) -> Manifest:
    """Write a checkpoint so that it appears whole or not at all."""
    catalog.check_can_publish(name)
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise CheckpointError(f"Some of {name!r}'s weights are not numbers; train it again")
    state = storable(model)
    # A sentence encoder comes from the starter in int8 and is not trained on, so it loses nothing.
    weights = safetensors.torch.save(quantize(state, "" if int8 else "sentence_encoder."))
    files = {WEIGHTS: weights, TOKENIZER: tokenizer.serialized}
    if bank:
        files[BANK] = bank.serialize()
    hashes = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    manifest = Manifest(
        **{field: getattr(provenance, field) for field in Provenance.model_fields},
        format=FORMAT,
        created=datetime.now(UTC).replace(microsecond=0),
        parameters=sum(weight.numel() for weight in model.parameters()),
        weights_sha256=hashes[WEIGHTS],
        tokenizer_sha256=hashes[TOKENIZER],
        bank_sha256=hashes.get(BANK),
    )
    files[MANIFEST] = manifest.model_dump_json(indent=2).encode() + b"\n"
    try:
        write_atomically(catalog.folder(name), files)
    except OSError as error:
        raise catalog.unwritable(error) from None
    return manifest
