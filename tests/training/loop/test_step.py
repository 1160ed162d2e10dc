"""A training step against plain float32 torch."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from engine.model.layers import pad
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import EOS, NO_CONTEXT
from tests.support import toy
from tests.support.architectures import CONFIGS, EVERY_CONFIG, NO_GPU, VOCABULARY
from training.data.pairs import Pairs
from training.loop.optimizer import Optimizer, orthogonalize
from training.loop.process_group import ProcessGroup
from training.loop.replying import Replying
from training.loop.step import Gradients, Stepper
from training.recipes import combine

DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])]


def compute_in(monkeypatch, dtype):
    for module in ("step", "replying"):
        monkeypatch.setattr(f"training.loop.{module}.training_dtype", lambda device: dtype)
    if dtype == torch.bfloat16 and not torch.cpu.get_capabilities().get("avx512_bf16"):
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # it lacks the emulation


def replying(model, pairs, plan=None):
    return Replying(model, range(VOCABULARY), pairs, None, plan or combine(toy.RECIPE))


def stepper_for(model, pairs, plan):
    return Stepper(replying(model, pairs, plan), plan.train, ProcessGroup(model.device))


def distance(found, expected):
    return float((found.cpu() - expected).norm() / expected.norm())


def random_pairs(count, longest, seed=0):
    """A context may be blank."""
    rng = np.random.default_rng(seed)
    lengths = np.stack([rng.integers(least, longest + 1, count) for least in (0, 1)], 1)
    starts = np.cumsum([0, *lengths.flatten()])
    tokens = rng.integers(4, VOCABULARY, starts[-1], np.int32)
    return Pairs(tokens, starts[:-1:2], starts[:-1:2], starts[1::2], starts[2::2])


@EVERY_CONFIG
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fixed_shapes", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_losses_and_gradients_are_plain_autograds(monkeypatch, config, device, fixed_shapes, dtype):
    torch.manual_seed(0)
    plain, pairs, batch = Seq2Seq(config, VOCABULARY), random_pairs(5, 10), np.arange(5)
    fast = copy.deepcopy(plain).to(device)
    if plain.sentence_encoder:  # which reads whole turns, and stays frozen
        pairs.tokens[pairs.reply[pairs.reply > pairs.context] - 1] = EOS
        plain.sentence_encoder.requires_grad_(False)
    expected = plain(*pairs.tensors(batch)).sum()
    (0.3 * expected).backward()

    compute_in(monkeypatch, dtype)
    objective = replying(fast, pairs)
    source, target, *flags = objective.inputs(batch, 0, 7 if fixed_shapes else None)
    gradients = Gradients(objective, 4, ProcessGroup(fast.device))
    loss = gradients.compute([source.to(device), target.to(device), *flags], 0.3)
    # cuDNN multiplies float32 with 10 bits of mantissa.
    rounding = 0.05 if dtype == torch.bfloat16 else 5e-3 if device == "cuda" else 2e-5
    assert distance(loss, expected.detach()) < rounding / 5
    floor = max(w.grad.norm() for w in plain.parameters() if w.requires_grad) / 30
    for (name, weight), other in zip(plain.named_parameters(), fast.parameters(), strict=True):
        if weight.requires_grad:
            error = (other.grad.cpu() - weight.grad).norm()
            assert error < rounding * max(weight.grad.norm(), floor), name
        else:
            assert other.grad is None, name


def test_frozen_embeddings_get_no_gradient():
    model = Seq2Seq(CONFIGS[1], VOCABULARY)
    objective = replying(model, random_pairs(4, 5))
    model.embedding.requires_grad_(False)
    inputs = objective.inputs(np.arange(4), 0, None)
    Gradients(objective, 4, ProcessGroup(model.device)).compute(inputs, 1)
    assert [name for name, w in model.named_parameters() if w.grad is None] == ["embedding.weight"]


@pytest.mark.parametrize("shape", [(32, 128), (128, 32), (32, 32)])
@pytest.mark.parametrize("rank", [2, 32])
def test_newton_schulz_is_the_published_iteration(shape, rank):
    torch.manual_seed(0)
    matrices = torch.randn(2, shape[0], rank) @ torch.randn(2, rank, shape[1])
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values /= values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert distance(orthogonalize(matrices), (left * values[:, None]) @ right) < 2e-3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("clip_by", ["norm", "value"])
@pytest.mark.parametrize("name", ["adam", "sgd", "muon"])
def test_the_optimisers_step_as_torchs_do(name, clip_by, device):
    torch.manual_seed(0)
    train = {"optimizer": name, "clip_by": clip_by, "clip": 0.5, "weight_decay": 0.3}
    plain = Seq2Seq(CONFIGS[0], VOCABULARY)
    fast, start = copy.deepcopy(plain).to(device), copy.deepcopy(plain)
    ours = Optimizer(fast, combine(toy.RECIPE, {"train": train}).train, torch.float32)
    theirs = []
    for key, weight in plain.named_parameters():
        decay = {"weight_decay": 0.3 if weight.dim() == 2 else 0}
        if name == "muon" and weight.dim() == 2 and key.startswith("core."):
            theirs.append(torch.optim.Muon([weight], adjust_lr_fn="match_rms_adamw", **decay))
        elif name == "sgd":
            theirs.append(torch.optim.SGD([weight], **decay))
        else:
            betas = 0.9, 0.98 if name == "muon" else 0.999
            theirs.append(torch.optim.AdamW([weight], betas=betas, **decay))
    for rate in (0.1, 0.03, 0.2):
        for weight, other in zip(plain.parameters(), fast.parameters(), strict=True):
            weight.grad = torch.randn_like(weight)
            other.grad = weight.grad.to(device, copy=True)
        ours.step(torch.tensor(rate, device=device))
        getattr(nn.utils, f"clip_grad_{clip_by}_")(plain.parameters(), 0.5)
        for optimizer in theirs:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
    everything = (model.state_dict().values() for model in (start, plain, fast))
    for optimizer, before, expected, found in zip(theirs, *everything, strict=True):
        rounding = 0.06 if isinstance(optimizer, torch.optim.Muon) else 1e-3  # it has bfloat16
        assert distance(found.cpu() - before, expected - before) < rounding


@pytest.mark.parametrize("name", ["adam", "sgd", "muon"])
def test_a_layer_that_nothing_reads_does_not_stop_the_others(name):
    shape = {"layout": "classic", "attention": "none", "bridge": "listed", "encoder_layers": 2}
    plan = combine(toy.RECIPE, {"model": shape, "train": {"optimizer": name}})
    model, pairs = Seq2Seq(plan.model, VOCABULARY), random_pairs(8, 5)
    stepper = stepper_for(model, pairs, plan)
    losses = [stepper.take(np.arange(8), step, 0.003) for step in range(3)]
    assert losses[0] > losses[1] > losses[2]


def test_a_batch_holds_its_pairs_and_otherwise_padding():
    pairs = random_pairs(50, 30)
    batch = np.random.default_rng(0).permutation(50)
    spans = zip(pairs.context[batch], pairs.reply[batch], strict=True)
    source, target = pairs.tensors(batch)
    assert torch.equal(source, pad([pairs.tokens[a:b] if a < b else NO_CONTEXT for a, b in spans]))
    assert torch.equal(target, pad([pairs.replies()[row] for row in batch]))
    source, target = pairs.tensors(batch, 64)
    assert source.shape == target.shape == (64, 32)
    assert source[:, 0].all()
    assert target.count_nonzero() == (pairs.end - pairs.reply).sum()


@pytest.mark.parametrize(("fixed_rows", "padding"), [(None, 1.1), (16, 1.35)])
def test_an_epoch_has_each_pair_once_and_little_padding(fixed_rows, padding):
    pairs = random_pairs(20_001, 64)
    batches = pairs.shuffled_batches(np.random.default_rng(0), 16, (), bool(fixed_rows))
    assert sorted(np.concatenate(batches)) == list(range(len(pairs)))
    shapes = [tuple(x.shape for x in pairs.tensors(batch, fixed_rows)) for batch in batches]
    assert np.prod(shapes, 2).sum() < padding * len(pairs.tokens)
    assert not fixed_rows or len(set(shapes)) <= 64
