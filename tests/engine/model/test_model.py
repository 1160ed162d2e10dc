"""Equivalences that hold for every architecture, whatever its weights."""

from itertools import chain

import pytest
import torch

from engine.model.seq2seq import pad
from engine.replies.decoding.beam import beam_search
from engine.replies.decoding.choice import Draw
from engine.replies.decoding.ranking import log_likelihoods
from engine.replies.decoding.sampling import sample
from engine.text.tokenizer import BOS, EOS, NO_CONTEXT
from tests.support.architectures import EVERY_CONFIG, NO_GPU, rows, tokens, untrained

pytestmark = EVERY_CONFIG


@pytest.fixture
def model(config):
    return untrained(config)


def stepwise_losses(model, source, target):
    state, token, losses = model.encode(source), torch.full_like(target[:, :1], BOS), []
    for expected in target.T:
        logits, state = model.step(token, state)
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


def test_a_context_gets_the_same_replies_alone_and_in_a_batch(model):
    sources = rows(2)
    draws = [Draw(), Draw(4, 0.7, 5, 1.0, seed=1), Draw(2, 1.5, 40, 0.8, seed=2), Draw()]
    widths = [2, 1, 4, 3]
    assert tokens(sample(model, sources, draws, 8)) == [
        tokens(sample(model, [source], [draw], 8))[0]
        for source, draw in zip(sources, draws, strict=True)
    ]
    assert tokens(beam_search(model, sources, widths, 8)) == [
        tokens(beam_search(model, [source], [w], 8))[0]
        for source, w in zip(sources, widths, strict=True)
    ]


def test_decoders_report_the_likelihood_of_what_they_wrote(model):
    state = model.encode(pad(rows(3)))
    draws = [Draw(6, 1.3, 9, seed=seed) for seed in range(4)]
    sampled = sample(model, rows(3), draws, 8, scored=True)
    replies = [candidate.tokens for candidate in chain(*sampled)]
    priors = -model(pad([NO_CONTEXT] * len(replies)), pad(replies)).sum(1)
    assert [c.log_prior for c in chain(*sampled)] == pytest.approx(priors.tolist(), abs=1e-4)
    for found in (sampled, beam_search(model, rows(3), [3] * 4, 8)):
        owners, flat = zip(*((i, c) for i, cs in enumerate(found) for c in cs), strict=True)
        scored = log_likelihoods(model, state, owners, [candidate.tokens for candidate in flat])
        assert [candidate.log_p for candidate in flat] == pytest.approx(scored, abs=1e-4)


def test_a_beam_of_one_is_greedy(model):
    assert tokens(beam_search(model, rows(4), [1] * 4, 8)) == tokens(
        sample(model, rows(4), [Draw()] * 4, 8)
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
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())
