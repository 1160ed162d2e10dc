"""Imported checkpoints against a plain network with the tutorial's layout and weight names."""

import pytest
import torch
from torch import nn

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import load
from engine.model.layers import pad
from engine.replies.responder import Request, bare_replies
from engine.text.split import split_ascii
from tests.support.command import backchat, one_line_error

WORDS = ["PAD", "SOS", "EOS", *"hello where are you i m in a cafe . ? !".split()]
WIDTH = 16


def network(kind, decoder_layers):
    torch.manual_seed(1)
    embedding, attention = nn.Embedding(len(WORDS), WIDTH), nn.Module()
    if kind != "dot":
        attention.attn = nn.Linear(WIDTH * (2 if kind == "concat" else 1), WIDTH)
    if kind == "concat":
        attention.v = nn.Parameter(torch.randn(WIDTH))
    encoder = nn.ModuleDict(
        {"embedding": embedding, "gru": nn.GRU(WIDTH, WIDTH, 2, bidirectional=True)}
    )
    decoder = nn.ModuleDict(
        {
            "embedding": embedding,
            "gru": nn.GRU(WIDTH, WIDTH, decoder_layers),
            "concat": nn.Linear(2 * WIDTH, WIDTH),
            "out": nn.Linear(WIDTH, len(WORDS)),
            "attn": attention,
        }
    )
    for weight in {*encoder.parameters(), *decoder.parameters()}:
        weight.data *= 3  # so that the replies depend on every part
    decoder.out.bias.data[:2] = -100  # as after training, where neither is ever a target
    return encoder, decoder


@torch.no_grad()
def reply_of(encoder, decoder, words):
    states, finals = encoder.gru(encoder.embedding(torch.tensor([*map(WORDS.index, words), 2])))
    states, hidden = states[:, :WIDTH] + states[:, WIDTH:], finals[: decoder.gru.num_layers]
    said, attention = ["SOS"], decoder.attn
    while len(said) <= 10 and said[-1] != "EOS":
        query, hidden = decoder.gru(
            decoder.embedding(torch.tensor([WORDS.index(said[-1])])), hidden
        )
        if hasattr(attention, "v"):
            scores = (
                attention.attn(torch.cat([query.expand_as(states), states], 1)).tanh() @ attention.v
            )
        else:
            scores = getattr(attention, "attn", nn.Identity())(states) @ query[0]
        mixed = decoder.concat(torch.cat([query[0], scores.softmax(0) @ states])).tanh()
        said.append(WORDS[decoder.out(mixed).argmax()])
    return " ".join(word for word in said if word.upper() != word or not word.isalpha())


@pytest.mark.parametrize(("kind", "decoder_layers"), [("dot", 2), ("general", 1), ("concat", 3)])
def test_an_imported_model_gives_the_same_greedy_replies(catalog, kind, decoder_layers):
    encoder, decoder = network(kind, decoder_layers)
    saved = {
        "iteration": 4000,
        "en": encoder.state_dict(),
        "de": decoder.state_dict(),
        "embedding": encoder.embedding.state_dict(),
        "voc_dict": {
            "name": "films",
            "index2word": dict(enumerate(WORDS)),
            "num_words": len(WORDS),
        },
    }
    torch.save(saved, "4000_checkpoint.tar")
    backchat("models", "import", "4000_checkpoint.tar")
    prompts = [
        "Hello!",
        "Where are you?",
        "I'm in a café.",
        "You, you, YOU",
        "a",
        "are you in a cafe ?",
    ]
    expected = [reply_of(encoder, decoder, split_ascii(prompt)) for prompt in prompts]
    imported = load(catalog, "4000_checkpoint", torch.device("cpu"))
    assert (
        bare_replies(LoadedModel.of(imported), [Request([prompt]) for prompt in prompts])
        == expected
    )
    assert len(set(expected)) > 3
    # A reply with an unknown word must have a loss that scoring and fine-tuning can work with.
    assert (
        imported.model(pad([imported.source(["hello"])]), pad([imported.source(["zebra"])])).max()
        < 20
    )


def test_text_is_cut_as_the_tutorial_cuts_it():
    assert split_ascii("I'm at the Café... OK?No 42") == "i m at the cafe . . . ok ?no".split()


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_file_that_would_run_code_is_refused(tmp_path):
    torch.save({"en": Trap()}, "trap.tar")
    assert "only tensors" in one_line_error(backchat("models", "import", "trap.tar", check=False))
    assert not (tmp_path / "sprung").exists()


def test_a_small_file_cannot_ask_for_vast_memory():
    vast = {"weight": torch.zeros(1).expand(10**7, 500)}
    torch.save({"en": {}, "de": {}, "embedding": vast}, "vast.tar")
    assert "over 2 GiB" in one_line_error(backchat("models", "import", "vast.tar", check=False))
