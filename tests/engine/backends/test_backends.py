"""Each back end, held against the plain model."""

import copy
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from engine.backends.draws import Draw
from engine.backends.graphs import GraphBackend
from engine.backends.loaded import LoadedModel
from engine.backends.pytorch.backend import TorchBackend
from engine.backends.pytorch.sampling import sample
from engine.model.layers import pad
from engine.replies.decoding.decoder import propose
from engine.settings import Settings
from engine.text.tokenizer import BOS, EOS
from tests.support.architectures import (
    EVERY_CONFIG,
    NO_GPU,
    SENTENCES,
    onnx_backend,
    rows,
    tokens,
    untrained,
)

PROMPTS = Path(__file__).parents[3] / "benchmarks" / "sensible"


def prompts(language, count):
    return (PROMPTS / f"everyday.{language}.txt").read_text("utf-8").splitlines()[:count]


def backend_in(dtype, model):
    if dtype == torch.int8:
        return onnx_backend(model)
    return (
        GraphBackend(model, dtype)
        if dtype == torch.float16 or model.device.type == "cuda"
        else TorchBackend(model)
    )


def nats(backend, sources, replies):
    found = backend.token_log_p(sources, [[reply] for reply in replies])
    return -np.concatenate([log_p for (log_p,) in found])


EVERY_BACKEND = pytest.mark.parametrize(
    ("dtype", "device", "error"),
    [
        (torch.float32, "cpu", 1e-5),
        (torch.float16, "cpu", 0.01),
        (torch.int8, "cpu", 0.08),
        pytest.param(torch.float16, "cuda", 0.01, marks=[pytest.mark.cuda, NO_GPU]),
    ],
    ids=str,
)


@pytest.fixture(autouse=True)
def without_onednn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # it may lack float16


@EVERY_CONFIG
@EVERY_BACKEND
def test_a_backend_scores_as_the_model_does_and_leaves_it_alone(config, dtype, device, error):
    model, sources, replies = untrained(config).to(device), rows(0), rows(1, (5, 2, 7, 1))
    source, target = pad(sources).to(device), pad(replies).to(device)
    expected = model(source, target)
    found = nats(backend_in(dtype, model), sources, replies)
    np.testing.assert_allclose(found, expected[target != 0].cpu(), atol=error, rtol=0)
    assert torch.equal(model(source, target), expected)


def test_each_source_may_have_any_number_of_replies():
    model, sources = untrained(SENTENCES), rows(0)
    replies = [rows(1, range(1, 40)), [], [(5, EOS), (), (5, EOS)], rows(2, [3])]
    found = TorchBackend(model).token_log_p(sources, replies)
    for source, own, scores in zip(sources, replies, found, strict=True):
        for reply, log_p in zip(own, scores, strict=True):
            expected = -model(pad([source]), pad([reply]))[0] if reply else []
            np.testing.assert_allclose(log_p, expected, atol=1e-5)
    assert TorchBackend(model).token_log_p([], []) == []


@EVERY_BACKEND
def test_turn_means_and_decoding_share_one_pass_over_each_turn(monkeypatch, dtype, device, error):
    model, turns = untrained(SENTENCES), [(BOS, 4, 5, EOS), (BOS, 6, EOS), (BOS, 4, 5, EOS)]
    expected = torch.cat([model.sentence_encoder(pad([turn])).mean(1) for turn in turns])
    backend = backend_in(dtype, model.to(device))
    torch.testing.assert_close(
        torch.tensor(backend.turn_means(turns)), expected, atol=error, rtol=0
    )
    monkeypatch.setattr(backend._turn_states, "_encode", pytest.fail)
    means = torch.stack([torch.tensor(states).mean(0) for states in backend.turn_states(turns)])
    torch.testing.assert_close(means, expected, atol=error, rtol=0)
    backend.sample([turns[0] + turns[1]], [Draw()], 3)
    backend.token_log_p([turns[1]], [[(5, EOS)]])


@pytest.mark.parametrize(
    ("dtype", "device"),
    [
        (torch.int8, "cpu"),
        (torch.float16, "cpu"),
        pytest.param(torch.float16, "cuda", marks=[pytest.mark.cuda, NO_GPU]),
    ],
    ids=str,
)
@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_starter_loses_under_one_percent_in_bits_per_byte(starter, language, dtype, device):
    sources = [starter.checkpoint.source([prompt]) for prompt in prompts(language, 40)]
    draws = [Draw(top_k=40, seed=seed) for seed in range(len(sources))]
    plain = TorchBackend(starter.checkpoint.model)
    replies = [reply.tokens for (reply,) in sample(plain, sources, draws, 20)]
    fast = backend_in(dtype, copy.deepcopy(plain.model).to(device))
    found, expected = (nats(backend, sources, replies).sum() for backend in (fast, plain))
    assert math.isclose(found, expected, rel_tol=0.01)


@pytest.mark.parametrize(
    ("method", "draw"), [("greedy", Draw()), ("rank", Draw(4, 0.8, 40)), ("beam", Draw(3))]
)
def test_no_chat_changes_anothers_candidates(starter, method, draw):
    texts = [*prompts("en", 6), *prompts("zh", 5), "Tell me more. " * 20]
    orders = [
        (starter.checkpoint.source([t]), replace(draw, seed=seed)) for seed, t in enumerate(texts)
    ]
    together = propose(starter, method, orders)
    alone = [propose(starter, method, [order])[0] for order in orders]
    assert tokens(together) == tokens(alone)
    # One activation that rounded the other way would move a score by far more.
    scores = [[c.log_p + c.log_prior for cs in each for c in cs] for each in (together, alone)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert all(any(c.tokens[-1] == EOS for c in found) for found in together[:-1])


def test_float32_can_be_asked_for(starter):
    plain, source = (
        LoadedModel.of(starter.checkpoint, "float32"),
        starter.checkpoint.source(["Do you like music?"]),
    )
    draw = Draw(4, 0.8, 40, seed=0)
    expected = sample(TorchBackend(starter.checkpoint.model), [source], [draw], 40, scored=True)[0]
    for found, wanted in zip(propose(plain, "rank", [(source, draw)])[0], expected, strict=True):
        assert found.tokens == wanted.tokens
        assert found[1:] == pytest.approx(wanted[1:], abs=1e-3)


def test_a_gpus_whole_batch_is_encoded_only_once(monkeypatch):
    backend = GraphBackend(untrained(SENTENCES))
    count = 3 * Settings().batch_size_on("cuda")
    turns = [(BOS, *(4 + int(bit) for bit in f"{n:030b}"), EOS) for n in range(count)]
    backend.turn_means(turns)
    monkeypatch.setattr(backend._turn_states, "_encode", lambda _: pytest.fail("encoded again"))
    backend.turn_means(turns)
