"""Every architecture, with random weights, and rows of ids to feed them."""

import random
from itertools import product

import pytest
import torch

from engine.backends.onnx.backend import OnnxBackend
from engine.export.programs import export
from engine.model.config import ModelConfig, SentenceEncoderConfig
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import EOS

VOCABULARY = 12
ATTENTIONS = {
    "residual": ["dot", "general", "concat"],
    "classic": ["none", "dot", "general", "concat", "bahdanau"],
}
CONFIGS = [
    ModelConfig(
        layout=layout,
        attention=attention,
        cell=cell,
        bidirectional=both,
        width=16,
        heads=2,
        encoder_layers=2 if both else 1,
        decoder_layers=2,
        tie_output=not both,
    )
    for layout, kinds in ATTENTIONS.items()
    for attention, cell, both in product(kinds, ["gru", "lstm"], [True, False])
]
CONFIGS.append(ModelConfig(layout="classic", cell="gru", width=16, heads=1, bridge="joined"))
SENTENCES = ModelConfig(
    width=16,
    heads=2,
    encoder_layers=0,
    decoder_layers=2,
    sentence_encoder=SentenceEncoderConfig(
        vocabulary=VOCABULARY, width=24, heads=2, layers=2, vector=8
    ),
)
CONFIGS.append(SENTENCES)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def name_of(c):
    name = f"{c.layout}-{c.attention}-{c.cell}-{c.bidirectional}-{c.bridge}"
    return "sentence-encoder" if c.sentence_encoder else name


EVERY_CONFIG = pytest.mark.parametrize("config", CONFIGS, ids=name_of)


def untrained(config):
    torch.manual_seed(0)
    return Seq2Seq(config, VOCABULARY).eval().requires_grad_(False)


def rows(seed, lengths=(1, 9, 4, 6)):
    """A row of more than five ids holds two turns."""
    rng = random.Random(seed)
    ids = [(*rng.choices(range(EOS + 1, VOCABULARY), k=n - 1), EOS) for n in lengths]
    return [(*row[:2], EOS, *row[3:]) if len(row) > 5 else row for row in ids]


def tokens(found):
    return [[candidate.tokens for candidate in candidates] for candidates in found]


def onnx_backend(model, int8=True):
    weights = {name: weight.numpy() for name, weight in model.state_dict().items()}
    return OnnxBackend(export(model), weights, int8)
