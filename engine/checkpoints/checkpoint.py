"""Opens a checkpoint, without unpickling and without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from engine.checkpoints.bank import Bank
from engine.checkpoints.catalog import MAX_BYTES, Catalog, damaged
from engine.checkpoints.manifest import BANK, TOKENIZER, WEIGHTS, Manifest
from engine.checkpoints.voice import VoiceBank
from engine.checkpoints.weights import SCALE, Weights, in_float32, names_of
from engine.text.config import TextConfig
from engine.text.subword import SubwordTokenizer
from engine.text.tokenizer import Tokenizer
from engine.text.turns import TurnTokenizer
from engine.text.vocabulary import VocabularyTokenizer

if TYPE_CHECKING:
    from engine.model.sentence_encoder import SentenceEncoder
    from engine.model.seq2seq import Seq2Seq

_TOKENIZER_BYTES = 2**26
MISFIT = "its weights or tokenizer do not fit its manifest"
_PARSING_ERRORS = (RuntimeError, KeyError, ValueError, TypeError, safetensors.SafetensorError)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    manifest: Manifest
    catalog: Catalog
    tokenizer: Tokenizer
    bank: Bank | None = None
    device: str = "cpu"
    voice: VoiceBank | None = None

    def read_weights(self) -> Weights:
        """Read anew each time, since a back end keeps them in a form of its own."""
        sha256 = self.manifest.weights_sha256
        try:
            weights = safetensors.numpy.load(
                self.catalog.read_verified(self.name, WEIGHTS, MAX_BYTES, sha256)
            )
        except _PARSING_ERRORS:
            raise damaged(self.name, MISFIT) from None
        if not all(w.dtype == np.int8 or np.isfinite(w).all() for w in weights.values()):
            raise damaged(self.name, "some weights are not numbers")
        rounded = [name for name, weight in weights.items() if weight.dtype == np.int8]
        if np.shape(weights.get("output_bias", 0)) != (len(self.tokenizer),) or any(
            np.shape(weights.get(name + SCALE, 0)) != (*weights[name].shape[:-1], 1)
            for name in rounded
        ):
            raise damaged(self.name, MISFIT)
        return weights

    @cached_property
    def model(self) -> "Seq2Seq":
        """The PyTorch model, in float32 on the device. Talking on a CPU never asks for it."""
        return self.build_model().to(self.device)

    def build_model(self) -> "Seq2Seq":
        import torch

        from engine.model.seq2seq import Seq2Seq

        weights = self.read_weights()
        try:
            state = {key: torch.from_numpy(in_float32(weights, key)) for key in names_of(weights)}
            model = Seq2Seq.of(self.manifest.model, len(self.tokenizer), state)
        except _PARSING_ERRORS:
            raise damaged(self.name, MISFIT) from None
        return model.eval().requires_grad_(False)

    @property
    def turn_tokenizer(self) -> TurnTokenizer:
        """For a checkpoint that is known to have a sentence encoder."""
        if not (self.manifest.model.sentence_encoder and isinstance(self.tokenizer, TurnTokenizer)):
            raise damaged(self.name, "it has no sentence encoder")
        return self.tokenizer

    def sentences(self) -> tuple["SentenceEncoder", TurnTokenizer]:
        """The sentence encoder in PyTorch, for training, and its tokenizer."""
        tokenizer, encoder = self.turn_tokenizer, self.model.sentence_encoder
        assert encoder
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


def load(catalog: Catalog, name: str, device: object = "cpu") -> Checkpoint:
    """`device` is a name or torch's own. The weights are read, and checked, when first needed."""
    manifest = catalog.manifest(name)
    pieces = catalog.read_verified(name, TOKENIZER, _TOKENIZER_BYTES, manifest.tokenizer_sha256)
    try:
        bank = voice = None
        if (sha256 := manifest.bank_sha256) and manifest.encoder_sha256:
            voice = VoiceBank.parse(catalog.read_verified(name, BANK, MAX_BYTES, sha256))
        elif sha256:
            bank = Bank.parse(catalog.read_verified(name, BANK, MAX_BYTES, sha256))
        tokenizer = parse_tokenizer(pieces, manifest.text)
    except _PARSING_ERRORS:
        raise damaged(name, MISFIT) from None
    return Checkpoint(name, manifest, catalog, tokenizer, bank, str(device), voice)
