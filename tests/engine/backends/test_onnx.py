"""The exported graphs, held against the modules that they were made from."""

from itertools import chain

import numpy as np
import pytest
import torch

from engine.backends.draws import Draw
from engine.backends.onnx.sessions import Sessions
from engine.backends.pytorch.backend import TorchBackend
from engine.export.programs import export
from engine.text.tokenizer import EOS
from tests.support.architectures import (
    EVERY_CONFIG,
    SENTENCES,
    VOCABULARY,
    onnx_backend,
    rows,
    tokens,
    untrained,
)

BAN = np.arange(VOCABULARY) % 2 == 1
DRAWS = [Draw(), Draw(4, 0.7, 5, seed=1, banned_first=BAN), Draw(2, 1.5, 40, 0.8, 2), Draw(4)]


def searches(backend, sources, draws):
    greedy = [Draw(banned_first=draw.banned_first) for draw in draws]
    return [
        backend.sample(sources, greedy, 8),
        backend.sample(sources, draws, 8, scored=True),
        backend.beam_search(sources, draws, 8),
    ]


def scores(found):
    return [score for candidate in chain(*found) for score in candidate[1:]]


@EVERY_CONFIG
def test_in_float32_the_graphs_do_what_pytorch_does(config):
    model, sources = untrained(config), rows(2)
    model.output_bias[EOS] = 0.5  # so that some replies end, and some are cut off
    fast, plain = onnx_backend(model, int8=False), TorchBackend(model)
    for found, expected in zip(*(searches(b, sources, DRAWS) for b in (fast, plain)), strict=True):
        assert tokens(found) == tokens(expected)
        assert scores(found) == pytest.approx(scores(expected), abs=1e-4)
    replies = [rows(1, range(1, 70)), [], [(5, EOS), (), (5, EOS)], rows(2, [1])]
    found, expected = (list(chain(*b.token_log_p(sources, replies))) for b in (fast, plain))
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-4)
    if config.attention != "none":
        found, expected = (b.attention(sources[1], sources[3]) for b in (fast, plain))
        np.testing.assert_allclose(found, expected, atol=1e-5)


@EVERY_CONFIG
def test_in_int8_a_chat_gets_the_same_alone_and_in_a_batch(config):
    backend, sources = onnx_backend(untrained(config)), rows(0, (1, 19, 4, 6))
    alone = [searches(backend, [source], [d]) for source, d in zip(sources, DRAWS, strict=True)]
    for method, together in enumerate(searches(backend, sources, DRAWS)):
        apart = [found[method][0] for found in alone]
        assert tokens(together) == tokens(apart)
        assert scores(together) == pytest.approx(scores(apart), abs=1e-4)


@EVERY_CONFIG
def test_sources_that_are_encoded_in_groups_keep_their_places(config):
    backend, sources = onnx_backend(untrained(config)), rows(0, [40, 1, 2, 40, 1, 19, 1, 3] * 2)
    replies = [rows(n, [3]) for n in range(len(sources))]
    together = backend.token_log_p(sources, replies)
    alone = [backend.token_log_p([s], [r])[0] for s, r in zip(sources, replies, strict=True)]
    np.testing.assert_allclose(together, alone, atol=0.02)


def test_a_head_that_is_added_is_exported():
    model = untrained(SENTENCES)
    model.sentence_encoder.mood_head = torch.nn.Linear(24, 5)
    fast, plain, rng = onnx_backend(model, False), TorchBackend(model), np.random.default_rng(0)
    for name, turns in {"mood": (), "care": (), "reply": (1,), "context": (3,)}.items():
        means = rng.normal(size=(7, *turns, 24)).astype(np.float32)
        found, expected = (backend.head(f"{name}_head", means) for backend in (fast, plain))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_graphs_hold_none_of_the_weights():
    model, other = untrained(SENTENCES), untrained(SENTENCES)
    for weight in other.parameters():
        weight.normal_()
    assert export(model) == export(other)


def test_a_processor_whose_sums_overflow_gets_smaller_weights(monkeypatch):
    model, run = untrained(SENTENCES), Sessions.run
    exact = onnx_backend(model)
    monkeypatch.setattr(
        Sessions, "run", lambda *a: [np.full(1, 0.5)] if a[1] == "overflow" else run(*a)
    )
    careful = onnx_backend(model)
    assert abs(careful._sessions._in_form("embedding.weight", "int8.T")).max() == 63
    found, expected = (b.token_log_p(rows(0, [5]), [rows(1, [9])])[0][0] for b in (careful, exact))
    np.testing.assert_allclose(found, expected, atol=0.08)
