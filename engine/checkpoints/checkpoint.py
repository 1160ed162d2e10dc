"""Publishes checkpoints atomically, and loads them without unpickling."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import safetensors.torch
import torch
from torch import Tensor

from engine.checkpoints.bank import Bank
from engine.checkpoints.catalog import Catalog, damaged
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
from engine.errors import CheckpointError
from engine.model.sentence_encoder import SentenceEncoder
from engine.model.seq2seq import Seq2Seq
from engine.text.config import TextConfig
from engine.text.subword import SubwordTokenizer
from engine.text.tokenizer import Tokenizer
from engine.text.turns import TurnTokenizer
from engine.text.vocabulary import VocabularyTokenizer

_SCALE = ":scale"
MAX_BYTES, _TOKENIZER_BYTES = 2**30, 2**26


@dataclass(frozen=True)
class Checkpoint:
    name: str
    manifest: Manifest
    model: Seq2Seq
    tokenizer: Tokenizer
    bank: Bank | None = None

    def sentences(self) -> tuple[SentenceEncoder, TurnTokenizer]:
        """The sentence encoder and its tokenizer, for a checkpoint that is known to have them."""
        encoder, tokenizer = self.model.sentence_encoder, self.tokenizer
        if encoder is None or not isinstance(tokenizer, TurnTokenizer):
            raise damaged(self.name, "it has no sentence encoder")
        return encoder, tokenizer

    def source(self, turns: Sequence[str]) -> list[int]:
        text = self.manifest.text
        return self.tokenizer.encode_context(turns, text.context_turns, text.context_tokens)


def parse_tokenizer(serialized: bytes, config: TextConfig) -> Tokenizer:
    if config.encoder_pieces:
        return TurnTokenizer(serialized)
    if config.tokenizer == "subword":
        return SubwordTokenizer(serialized)
    return VocabularyTokenizer.parse(serialized, config)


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
            packed[name], packed[name + _SCALE] = round_rows(weight, 127)
    return packed


def dequantize(packed: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: weight * packed[name + _SCALE].expand_as(weight)
        if weight.dtype == torch.int8
        else weight
        for name, weight in packed.items()
        if not name.endswith(_SCALE)
    }


def _is_finite(model: Seq2Seq) -> bool:
    return all(weight.isfinite().all() for weight in model.parameters())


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
    if not _is_finite(model):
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


def _read_verified(catalog: Catalog, name: str, file: str, limit: int, sha256: str) -> bytes:
    content = catalog.read(name, file, limit)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise damaged(name, f"{file} does not match its checksum")
    return content


def load(catalog: Catalog, name: str, device: torch.device) -> Checkpoint:
    manifest = catalog.manifest(name)
    weights = _read_verified(catalog, name, WEIGHTS, MAX_BYTES, manifest.weights_sha256)
    pieces = _read_verified(catalog, name, TOKENIZER, _TOKENIZER_BYTES, manifest.tokenizer_sha256)
    try:
        bank = None
        if sha256 := manifest.bank_sha256:
            bank = Bank.parse(_read_verified(catalog, name, BANK, MAX_BYTES, sha256))
        tokenizer = parse_tokenizer(pieces, manifest.text)
        model = Seq2Seq.of(
            manifest.model, len(tokenizer), dequantize(safetensors.torch.load(weights))
        )
    except (RuntimeError, KeyError, ValueError, safetensors.SafetensorError):
        raise damaged(name, "its weights or tokenizer do not fit its manifest") from None
    if not _is_finite(model):
        raise damaged(name, "some weights are not numbers")
    model = model.to(device).eval().requires_grad_(False)
    return Checkpoint(name, manifest, model, tokenizer, bank)
