"""The copies that decode, held against plain float32."""

import copy
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from engine.backends import int8
from engine.backends.precision import for_decoding
from engine.model.seq2seq import pad
from engine.replies.decoding.choice import Draw
from engine.replies.decoding.decoder import propose
from engine.replies.decoding.sampling import sample
from engine.text.tokenizer import EOS
from tests.support.architectures import EVERY_CONFIG, NO_GPU, rows, tokens, untrained

PROMPTS = Path(__file__).parents[3] / "benchmarks" / "sensible"
KERNELS = list(dict.fromkeys([int8.by_int_mm, int8.kernel() or int8.by_int_mm]))


def prompts(language, count):
    return (PROMPTS / f"prompts.{language}.txt").read_text("utf-8").splitlines()[:count]


@EVERY_CONFIG
@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float32, 1e-5), (torch.float16, 0.01), (torch.int8, 0.08)], ids=str
)
def test_the_copy_scores_as_the_model_does_and_leaves_it_alone(config, dtype, error):
    model = untrained(config)
    source, target = pad(rows(0)), pad(rows(1, (5, 2, 7, 1)))
    expected, fast = model(source, target), for_decoding(model, dtype)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # it may lack float16
        torch.testing.assert_close(fast(source, target), expected, atol=error, rtol=0)
    assert torch.equal(model(source, target), expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bound", [None, 2])
def test_the_largest_values_do_not_overflow(monkeypatch, kernel, bound):
    monkeypatch.setattr(int8, "kernel", lambda: kernel)
    weight, bias = torch.tensor([[3.0], [-0.5]]).expand(2, 512), torch.tensor([1.0, 2.0])
    x = torch.tensor([[2.0], [-2.0], [0.0]]).expand(3, 512).contiguous()
    torch.testing.assert_close(int8.linear(weight, bias, bound)(x), x @ weight.T + bias)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_loud_row_leaves_a_quiet_one_as_it_was(monkeypatch, kernel):
    monkeypatch.setattr(int8, "kernel", lambda: kernel)
    torch.manual_seed(0)
    weight, x = torch.randn(40, 64), torch.randn(2, 64) * torch.tensor([[1e-3], [1e3]])
    layer = int8.linear(weight, None)
    assert torch.equal(layer(x)[:1], layer(x[:1]))
    torch.testing.assert_close(layer(x)[0], weight @ x[0], atol=5e-4, rtol=0)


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
    sources = [starter.source([prompt]) for prompt in prompts(language, 40)]
    draws = [Draw(top_k=40, seed=seed) for seed in range(len(sources))]
    target = pad([reply.tokens for (reply,) in sample(starter.model, sources, draws, 20)])
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        fast = for_decoding(copy.deepcopy(starter.model).to(device), dtype)
        nats = fast(pad(sources).to(device), target.to(device)).sum()
    assert math.isclose(nats, starter.model(pad(sources), target).sum(), rel_tol=0.01)


@pytest.mark.parametrize(
    ("method", "draw"), [("greedy", Draw()), ("rank", Draw(4, 0.8, 40)), ("beam", Draw(3))]
)
def test_no_chat_changes_anothers_candidates(starter, method, draw):
    texts = [*prompts("en", 6), *prompts("zh", 5), "Tell me more. " * 20]
    orders = [(starter.source([t]), replace(draw, seed=seed)) for seed, t in enumerate(texts)]
    together = propose(starter, method, orders)
    alone = [propose(starter, method, [order])[0] for order in orders]
    assert tokens(together) == tokens(alone)
    # One activation that rounded the other way would move a score by far more.
    scores = [[c.log_p + c.log_prior for cs in each for c in cs] for each in (together, alone)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert all(any(c.tokens[-1] == EOS for c in found) for found in together[:-1])


def test_float32_can_be_asked_for(starter):
    plain, source = replace(starter, precision="float32"), starter.source(["Do you like music?"])
    draw = Draw(4, 0.8, 40, seed=0)
    expected = sample(starter.model, [source], [draw], 40, scored=True)[0]
    for found, wanted in zip(propose(plain, "rank", [(source, draw)])[0], expected, strict=True):
        assert found.tokens == wanted.tokens
        assert found[1:] == pytest.approx(wanted[1:], abs=1e-3)
