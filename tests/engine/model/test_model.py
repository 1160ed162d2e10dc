"""Equivalences that hold for every architecture, whatever its weights."""

from itertools import chain

import pytest
import torch

from engine.backends.draws import Draw
from engine.backends.pytorch.backend import TorchBackend
from engine.backends.pytorch.beam import beam_search
from engine.backends.pytorch.sampling import sample
from engine.model.layers import pad
from engine.text.tokenizer import BOS, EOS, NO_CONTEXT
from tests.support.architectures import EVERY_CONFIG, NO_GPU, rows, tokens, untrained

pytestmark = EVERY_CONFIG


@pytest.fixture
def model(config):
    return untrained(config)


@pytest.fixture
def backend(model):
    return TorchBackend(model)


def stepwise_losses(model, source, target):
    state, token, losses = model.encode(source), torch.full_like(target[:, :1], BOS), []
    for expected in target.T:
        logits, state = TorchBackend(model).step(token, state)
        losses.append(-logits.log_softmax(-1).gather(1, expected[:, None])[:, 0] * (expected != 0))
        token = expected[:, None]
    return torch.stack(losses, 1)


def test_stepping_equals_scoring_the_whole_reply(model):
    source, target = pad(rows(0)), pad(rows(1, (5, 2, 7, 1)))
    torch.testing.assert_close(stepwise_losses(model, source, target), model(source, target))


def test_padding_and_other_rows_change_no_score(model):
    sources, targets = rows(0), rows(1, (5, 2, 7, 1))
    alone = [model(pad([s]), pad([t])).sum() for s, t in zip(sources, targets, strict=True)]
    torch.testing.assert_close(model(pad(sources), pad(targets)).sum(1), torch.stack(alone))


def test_the_first_token_of_the_source_reaches_the_reply(model):
    target = pad(rows(1, (4,)))
    assert not torch.equal(model(pad([(4, 6, EOS)]), target), model(pad([(5, 6, EOS)]), target))


def test_a_context_gets_the_same_replies_alone_and_in_a_batch(backend):
    sources = rows(2)
    draws = [Draw(), Draw(4, 0.7, 5, 1.0, seed=1), Draw(2, 1.5, 40, 0.8, seed=2), Draw()]
    widths = [2, 1, 4, 3]
    assert tokens(sample(backend, sources, draws, 8)) == [
        tokens(sample(backend, [source], [draw], 8))[0]
        for source, draw in zip(sources, draws, strict=True)
    ]
    assert tokens(beam_search(backend, sources, widths, 8)) == [
        tokens(beam_search(backend, [source], [w], 8))[0]
        for source, w in zip(sources, widths, strict=True)
    ]


def test_decoders_report_the_likelihood_of_what_they_wrote(model, backend):
    draws = [Draw(6, 1.3, 9, seed=seed) for seed in range(4)]
    sampled = sample(backend, rows(3), draws, 8, scored=True)
    replies = [candidate.tokens for candidate in chain(*sampled)]
    priors = -model(pad([NO_CONTEXT] * len(replies)), pad(replies)).sum(1)
    assert [c.log_prior for c in chain(*sampled)] == pytest.approx(priors.tolist(), abs=1e-4)
    for found in (sampled, beam_search(backend, rows(3), [3] * 4, 8)):
        scored = backend.token_log_p(rows(3), tokens(found))
        totals = [log_p.sum() for log_p in chain(*scored)]
        assert [c.log_p for c in chain(*found)] == pytest.approx(totals, abs=1e-4)


def test_a_beam_of_one_is_greedy(backend):
    assert tokens(beam_search(backend, rows(4), [1] * 4, 8)) == tokens(
        sample(backend, rows(4), [Draw()] * 4, 8)
    )


@pytest.mark.cuda
@NO_GPU
def test_a_gpu_computes_what_the_cpu_does(model):
    source, target = pad(rows(0)), pad(rows(1, (5, 2, 7, 1)))
    expected = model(source, target)
    model, source, target = model.cuda(), source.cuda(), target.cuda()
    for losses in (model(source, target), stepwise_losses(model, source, target)):
        torch.testing.assert_close(losses.cpu(), expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("forced", [True, False])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])])
def test_small_gradients_survive_mixed_precision(model, device, forced):
    model = model.to(device).train().requires_grad_()
    source, target = pad(rows(0)).to(device), pad(rows(1, (5, 2, 7, 1))).to(device)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # it lacks the emulation
        with torch.autocast(device, torch.bfloat16):
            loss = model(source, target, forced).sum()
        (loss * 1e-9).backward()
    for name, weight in model.named_parameters():
        if "reply_head" not in name and "care_head" not in name:  # which no reply's loss reads
            assert weight.grad.isfinite().all(), name
            assert weight.grad.any(), name
