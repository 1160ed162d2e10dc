"""Writes a trained model as a checkpoint."""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime

import safetensors.numpy
import torch
from torch import Tensor

from engine.checkpoints.bank import Bank
from engine.checkpoints.catalog import MAX_BYTES, STARTER, Catalog
from engine.checkpoints.folder import write_atomically
from engine.checkpoints.graph_file import exported
from engine.checkpoints.manifest import (
    BANK,
    ENCODER,
    FORMAT,
    GRAPHS,
    MANIFEST,
    TOKENIZER,
    WEIGHTS,
    Manifest,
    Provenance,
)
from engine.checkpoints.voice import VoiceBank
from engine.checkpoints.weights import quantize
from engine.errors import CheckpointError
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import Tokenizer


def storable(model: torch.nn.Module) -> dict[str, Tensor]:
    """Cloned, because cuDNN keeps a layer's matrices in one buffer, which safetensors refuses."""
    return {key: value.cpu().clone() for key, value in model.state_dict().items()}


def _encoder_files(catalog: Catalog, voice: VoiceBank) -> dict[str, bytes]:
    """With these a voice answers as before when a later release ships another starter."""
    manifest = catalog.manifest(STARTER).model_copy(update={"bank_sha256": None})
    if manifest.weights_sha256 != voice.encoder_sha256:
        raise CheckpointError("The starter has changed since this run began; start the run again")
    files = {file: catalog.read(STARTER, file, MAX_BYTES) for file in (WEIGHTS, TOKENIZER, GRAPHS)}
    files[MANIFEST] = manifest.serialize()
    return {f"{ENCODER}/{file}": content for file, content in files.items()}


def publish(
    catalog: Catalog,
    name: str,
    model: Seq2Seq,
    tokenizer: Tokenizer,
    provenance: Provenance,
    int8: bool = False,
    bank: Bank | VoiceBank | None = None,
) -> Manifest:
    """Write a checkpoint so that it appears whole or not at all."""
    catalog.check_can_publish(name)
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise CheckpointError(f"Some of {name!r}'s weights are not numbers; train it again")
    state = {key: value.numpy() for key, value in storable(model).items()}
    # A sentence encoder comes from the starter in int8 and is not trained on, so it loses nothing.
    rounded = [key for key in state if int8 or key.startswith("sentence_encoder.")]
    weights = safetensors.numpy.save(quantize(state, rounded))
    files = {WEIGHTS: weights, TOKENIZER: tokenizer.serialized}
    if bank:
        files[BANK] = bank.serialize()
    with suppress(ModuleNotFoundError, NotImplementedError):  # loading says what is lacking
        files[GRAPHS] = exported(model)
    hashes = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    manifest = Manifest(
        **{field: getattr(provenance, field) for field in Provenance.model_fields},
        format=FORMAT,
        created=datetime.now(UTC).replace(microsecond=0),
        parameters=sum(weight.numel() for weight in model.parameters()),
        weights_sha256=hashes[WEIGHTS],
        tokenizer_sha256=hashes[TOKENIZER],
        bank_sha256=hashes.get(BANK),
        encoder_sha256=bank.encoder_sha256 if isinstance(bank, VoiceBank) else None,
    )
    files[MANIFEST] = manifest.serialize()
    if isinstance(bank, VoiceBank):
        files |= _encoder_files(catalog, bank)
    try:
        write_atomically(catalog.folder(name), files)
    except OSError as error:
        raise catalog.unwritable(error) from None
    return manifest
