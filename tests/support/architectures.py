"""Every architecture, with random weights, and rows of ids to feed them."""

import random
from itertools import product

import pytest
import torch

from engine.model.config import ModelConfig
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
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


EVERY_CONFIG = pytest.mark.parametrize(
    "config",
    CONFIGS,
    ids=lambda c: f"{c.layout}-{c.attention}-{c.cell}-{c.bidirectional}-{c.bridge}",
)


def untrained(config):
    torch.manual_seed(0)
    return Seq2Seq(config, VOCABULARY).eval().requires_grad_(False)


def rows(seed, lengths=(1, 9, 4, 6)):
    rng = random.Random(seed)
    return [(*rng.choices(range(EOS + 1, VOCABULARY), k=n - 1), EOS) for n in lengths]


def tokens(found):
    return [[candidate.tokens for candidate in candidates] for candidates in found]
