"""Takes over the pretrained encoder, with only the pieces that English and Chinese need."""

import io
import json
import re
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import opencc
import safetensors.torch
import sentencepiece
import torch
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from torch import Tensor

from engine.errors import BackchatError
from engine.model.config import SentenceEncoderConfig
from engine.model.sentence_encoder import SentenceEncoder
from engine.text.language import HAN
from engine.text.tokenizer import BOS, EOS, PAD, UNK
from engine.text.turns import TURN_TOKENS

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_FILES = _CONFIG, _WEIGHTS, _PIECES = "config.json", "model.safetensors", "sentencepiece.bpe.model"
_BASE_SPECIALS = {PAD: 1, UNK: 3, BOS: 0, EOS: 2}  # any other piece's row is its id plus one
_CHARACTER = re.compile(f"▁?[ -~{HAN}¡-ɏḀ-ỿ、。《》\u2600-\u27bf\U0001f300-\U0001faff]")
_WORD = re.compile(f"▁?([a-z]+|[{HAN}]+)")
_LAYER = {
    "output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "feed_forward.0": "intermediate.dense",
    "feed_forward.2": "output.dense",
    "norm": "output.LayerNorm",
}


def base_folder(folder: Path | None) -> Path:
    """`folder`, or else a download: the only one that backchat ever makes."""
    if folder is None:
        from huggingface_hub import hf_hub_download

        try:
            paths = [hf_hub_download(BASE, name, revision=_REVISION) for name in _FILES]
        except OSError as error:
            raise BackchatError(
                f"Cannot download {BASE} ({type(error).__name__}); name a copy with --base"
            ) from None
        return Path(paths[0]).parent
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise BackchatError(f"{folder} lacks {', '.join(missing)}; copy them from {BASE}")
    return folder


def _folding() -> Any:
    """Rules that the tokenizer carries in its own file: NFKC, lower case, Simplified characters."""
    simplify = opencc.OpenCC("t2s").convert
    quotes = str.maketrans("‘’“”\t\n\r", "''\"\"   ")
    rules = []
    for code in (*range(1, 0xD800), *range(0xF900, 0x1FB00)):
        folded = simplify(unicodedata.normalize("NFKC", chr(code)).lower().translate(quotes))
        if unicodedata.category(chr(code)) == "Cf" or 0xFE00 <= code <= 0xFE0F:
            folded = ""
        if folded != chr(code):
            rules.append(f"{code:X}\t{' '.join(f'{ord(c):X}' for c in folded)}\n")
    with tempfile.TemporaryDirectory() as scratch:
        (table := Path(scratch, "rules.tsv")).write_text("".join(rules))
        # Training a model is the library's only way to compile rules.
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["a b"]),
            model_writer=(model := io.BytesIO()),
            model_type="char",
            normalization_rule_tsv=str(table),
            minloglevel=2,
        )
    return ModelProto.FromString(model.getvalue()).normalizer_spec


def choose_pieces(base: Path, texts: Iterable[str], size: int) -> tuple[bytes, list[int]]:
    """A smaller tokenizer, and each of its pieces' row in the base model's embedding.

    It keeps the pieces of `texts`, single characters, and then the commonest up to `size`.
    """
    model = ModelProto.FromString((base / _PIECES).read_bytes())
    model.normalizer_spec.CopyFrom(_folding())
    whole = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
    pieces = list(model.pieces)
    kept = {piece for ids in whole.encode(list(texts)) for piece in ids if piece > 2}
    for pattern in (_CHARACTER, _WORD):
        for index in sorted(range(3, len(pieces)), key=lambda index: -pieces[index].score):
            text = pieces[index].piece.lstrip("▁")
            wanted = len(kept) < size - len(_BASE_SPECIALS) and pattern.fullmatch(text)
            if wanted and whole.normalize(text).lstrip("▁") == text:
                kept.add(index)
    small = ModelProto(trainer_spec=model.trainer_spec, normalizer_spec=model.normalizer_spec)
    small.pieces.add(piece="<pad>", type=ModelProto.SentencePiece.CONTROL)
    small.pieces.extend(pieces[index] for index in (0, 1, 2, *sorted(kept)))
    rows = [*_BASE_SPECIALS.values(), *(index + 1 for index in sorted(kept))]
    return small.SerializeToString(), rows


def pretrained_encoder(base: Path, rows: list[int]) -> SentenceEncoder:
    shape = json.loads((base / _CONFIG).read_bytes())
    config = SentenceEncoderConfig(
        vocabulary=len(rows),
        width=shape["hidden_size"],
        heads=shape["num_attention_heads"],
        layers=shape["num_hidden_layers"],
    )
    theirs = safetensors.torch.load_file(base / _WEIGHTS)
    ours: dict[str, Tensor] = {
        "embedding.weight": theirs["embeddings.word_embeddings.weight"][rows],
        "position.weight": theirs["embeddings.position_embeddings.weight"][:TURN_TOKENS]
        + theirs["embeddings.token_type_embeddings.weight"][0],
    }
    for kind in ("weight", "bias"):
        ours[f"norm.{kind}"] = theirs[f"embeddings.LayerNorm.{kind}"]
        for n in range(config.layers):
            layer = f"encoder.layer.{n}"
            ours[f"layers.{n}.query_key_value.{kind}"] = torch.cat(
                [theirs[f"{layer}.attention.self.{x}.{kind}"] for x in ("query", "key", "value")]
            )
            for name, their_name in _LAYER.items():
                ours[f"layers.{n}.{name}.{kind}"] = theirs[f"{layer}.{their_name}.{kind}"]
    encoder = SentenceEncoder(config)
    # Both heads start as one projection, so that the pretrained similarities carry over.
    projection = torch.nn.init.orthogonal_(torch.empty(config.vector, config.width))
    ours["context_head.latest.weight"] = ours["reply_head.latest.weight"] = projection
    encoder.load_state_dict(encoder.state_dict() | ours)
    return encoder
