"""Imports a checkpoint of the PyTorch chatbot tutorial, keeping its greedy replies."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from engine.checkpoints.catalog import MAX_BYTES, Catalog
from engine.checkpoints.manifest import Provenance
from engine.checkpoints.publishing import publish
from engine.errors import CheckpointError
from engine.model.config import AttentionKind, ModelConfig
from engine.model.seq2seq import Seq2Seq
from engine.text.config import TextConfig
from engine.text.vocabulary import VocabularyTokenizer

Weights = dict[str, Tensor]
_THEIR_SPECIALS = 3  # PAD, SOS and EOS; ours have UNK after PAD
_GRU = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_TEXT = TextConfig(
    tokenizer="word", normalize="ascii", context_turns=1, context_tokens=256, reply_tokens=10
)


def _with_unknown(rows: Tensor, row: Tensor) -> Tensor:
    return torch.cat([rows[:1], row[None], rows[1:]])


def _scoring_unknown(rows: Tensor) -> Tensor:
    """As an average word. No decoder picks it, but scoring and fine-tuning meet it in replies."""
    return _with_unknown(rows, rows[_THEIR_SPECIALS:].mean(0))


def _attention(decoder: Weights, width: int) -> tuple[AttentionKind, Weights]:
    if "attn.v" in decoder:
        query, key = torch.split(decoder["attn.attn.weight"], width, dim=1)
        return "concat", {
            "query.weight": query,
            "query.bias": decoder["attn.attn.bias"],
            "key.weight": key,
            "energy.weight": decoder["attn.v"].reshape(1, width),
        }
    if "attn.attn.weight" in decoder:
        # Its bias adds the same to every position's score, which the softmax undoes.
        return "general", {"key.weight": decoder["attn.attn.weight"]}
    return "dot", {}


def _convert(saved: dict[str, Any]) -> tuple[Seq2Seq, VocabularyTokenizer]:
    encoder, decoder, embedding = saved["en"], saved["de"], saved["embedding"]["weight"]
    size, width = embedding.shape
    kind, attention = _attention(decoder, width)
    config = ModelConfig(
        layout="classic",
        cell="gru",
        attention=kind,
        heads=1,
        width=width,
        encoder_layers=sum(key.startswith("gru.weight_ih") for key in encoder) // 2,
        decoder_layers=sum(key.startswith("gru.weight_ih") for key in decoder),
        tie_output=False,
        bridge="listed",
    )
    weights = {
        "embedding.weight": _with_unknown(embedding, embedding.new_zeros(width)),
        "output.weight": _scoring_unknown(decoder["out.weight"]),
        "output_bias": _scoring_unknown(decoder["out.bias"]),
        "core.combine.weight": decoder["concat.weight"],
        "core.combine.bias": decoder["concat.bias"],
        **{f"core.attention.{key}": value for key, value in attention.items()},
    }
    for part in _GRU:
        for n in range(config.encoder_layers):
            weights[f"core.encoder.{n}.ahead.rnn.{part}_l0"] = encoder[f"gru.{part}_l{n}"]
            weights[f"core.encoder.{n}.back.rnn.{part}_l0"] = encoder[f"gru.{part}_l{n}_reverse"]
        for n in range(config.decoder_layers):
            weights[f"core.decoder.{n}.rnn.{part}_l0"] = decoder[f"gru.{part}_l{n}"]
    words = [str(saved["voc_dict"]["index2word"][index]) for index in range(_THEIR_SPECIALS, size)]
    tokenizer = VocabularyTokenizer(words, _TEXT)
    return Seq2Seq.of(config, len(tokenizer), weights), tokenizer


def import_tutorial(catalog: Catalog, path: Path, name: str) -> None:
    catalog.check_can_publish(name)
    try:
        if path.stat().st_size > 4 * MAX_BYTES:  # it also holds two optimisers' state
            raise CheckpointError(f"{path} is over the 4 GiB limit; import a smaller model")
        saved = torch.load(path, "cpu", weights_only=True)
        # A small file can describe a vast tensor, by repeating one number.
        weights = sum(w.numel() for part in ("en", "de", "embedding") for w in saved[part].values())
        if 4 * weights > 2 * MAX_BYTES:
            raise CheckpointError(f"{path} holds over 2 GiB of weights; import a smaller model")
        model, tokenizer = _convert(saved)
    except OSError as error:
        raise CheckpointError(f"Cannot read {path} ({error.strerror}); check the path") from None
    except (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        EOFError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ):
        raise CheckpointError(
            f"{path} is damaged, or no checkpoint of the PyTorch chatbot tutorial or of `backchat "
            "models export`; the tutorial's must hold "
            "only tensors and plain data, under en, de, embedding and voc_dict"
        ) from None
    text = _TEXT.model_copy(update={"vocabulary": len(tokenizer)})
    provenance = Provenance(
        model=model.config, text=text, languages=["en"], decode="greedy", sources=[path.name]
    )
    publish(catalog, name, model, tokenizer, provenance)
