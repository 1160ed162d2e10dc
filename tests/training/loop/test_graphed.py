"""Training in graphs: replayed on a CPU by a graph's rules, and on a GPU where there is one."""

import gc
import math
import os
import signal

import numpy as np
import pytest
import torch

from engine.backends import graphs
from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.errors import BackchatError
from engine.model.config import DecodeOptions
from engine.model.seq2seq import Seq2Seq
from engine.replies.responder import Request, bare_replies
from tests.support import toy
from tests.support.architectures import NO_GPU, VOCABULARY
from tests.support.replay import replay_on_cpu
from tests.training.loop.test_step import compute_in, distance, random_pairs, stepper_for
from tests.training.runs.test_pipeline import DIALOGUES, assert_same_weights, before_step, recipe
from training.recipes import combine

CLASSIC = {"layout": "classic", "heads": 1, "encoder_layers": 2}
RECIPES = {
    "default": {"train": {"dropout": 0.2, "word_dropout": 0.1}},
    "reference": {
        "model": {**CLASSIC, "cell": "gru", "bridge": "joined"},
        "train": {"optimizer": "adam", "dropout": 0.1, "decoder_rate_ratio": 2},
    },
    "stepwise": {
        "model": {**CLASSIC, "attention": "bahdanau", "tie_output": False},
        "train": {"optimizer": "sgd", "clip_by": "value", "teacher_forcing": 0.5, "average": False},
    },
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])])
def device(request, monkeypatch):
    if request.param == "cpu":
        replay_on_cpu(monkeypatch)
    gc.collect()  # an earlier test's graphs must not be destroyed in the middle of a capture
    return request.param


@pytest.fixture
def replays(device, monkeypatch, caplog):
    """Counts them, and fails a test whose capture failed."""
    seen, run = [], graphs.Graphs.run

    def counted(self, *arguments, **options):
        before = len(self)
        result = run(self, *arguments, **options)
        if len(self) == before > 0:
            seen.append(arguments[0])
        return result

    monkeypatch.setattr(graphs.Graphs, "run", counted)
    yield seen
    assert not [r for r in caplog.get_records("call") if "without CUDA graphs" in r.message]


def stepped(device, sections):
    """The losses, the weights and their average after 16 steps in a few shapes."""
    torch.manual_seed(0)
    plan = combine(toy.RECIPE, {"model": {"width": 16}, "train": {"batch": 4}}, sections)
    model = Seq2Seq(plan.model, VOCABULARY, plan.train.dropout, plan.train.word_dropout).to(device)
    pairs = random_pairs(62, 6)
    stepper = stepper_for(model, pairs, plan)
    batches = pairs.shuffled_batches(np.random.default_rng(0), 4, (), fixed_shapes=True)
    losses = [stepper.take(batch, n, 0.01 / (n + 1)) for n, batch in enumerate(batches)]
    flat = (
        torch.cat([w.flatten() for w in m.parameters()]) for m in (model, stepper.average.model)
    )
    return [x.detach().cpu() for x in (torch.stack(losses), *flat)]


def assert_alike(found, expected, rounding):
    assert max(map(distance, found, expected)) <= rounding


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_graphs_learn_what_eager_steps_do(device, replays, monkeypatch, name, dtype):
    compute_in(monkeypatch, dtype)
    graphed = stepped(device, RECIPES[name])
    assert len(replays) >= 8
    monkeypatch.setattr(graphs.Graphs, "_capture", lambda *_: None)
    # A GPU adds in no fixed order.
    assert_alike(graphed, stepped(device, RECIPES[name]), 5e-3 if device == "cuda" else 0)


def test_graphs_learn_what_a_cpu_does_without_padding(device, replays, monkeypatch):
    compute_in(monkeypatch, torch.float32)
    graphed = stepped(device, {})
    monkeypatch.setattr(graphs, "recorder_for", lambda device: None)
    assert_alike(graphed, stepped("cpu", {}), 5e-3 if device == "cuda" else 1e-4)


def test_a_capture_that_runs_out_of_memory_costs_only_speed(device, monkeypatch, caplog):
    expected, recorder_for = stepped(device, {}), graphs.recorder_for

    def cramped(place):
        recorder = recorder_for(place)
        record, allowed = recorder.record, iter([True])

        def failing(work):
            result = work()
            if not next(allowed, False):
                raise torch.OutOfMemoryError
            return result

        recorder.record = lambda work: record(lambda: failing(work))
        return recorder

    monkeypatch.setattr(graphs, "recorder_for", cramped)
    assert_alike(stepped(device, {}), expected, 5e-3 if device == "cuda" else 0)
    assert "without CUDA graphs" in caplog.text


def test_a_batch_that_does_not_fit_is_captured_in_pieces(device, replays, monkeypatch, caplog):
    compute_in(monkeypatch, torch.float32)
    expected, encode = stepped(device, {}), Seq2Seq.encode

    def cramped(model, source, *states):
        if len(source) > 2:
            torch.empty(2**50, device=device)
        return encode(model, source, *states)

    replays.clear()
    monkeypatch.setattr(Seq2Seq, "encode", cramped)
    assert_alike(stepped(device, {}), expected, 5e-3 if device == "cuda" else 1e-4)
    assert "2 pairs at a time" in caplog.text
    assert len(replays) >= 8


@pytest.mark.cuda
@NO_GPU
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_no_step_waits_for_the_gpu():
    plan, pairs = combine(toy.RECIPE, RECIPES["default"]), random_pairs(32, 6)
    model = Seq2Seq(plan.model, VOCABULARY, 0.1, 0.1).cuda()
    stepper = stepper_for(model, pairs, plan)
    first = stepper.take(np.arange(32), 0, 0.01)
    torch.cuda.set_sync_debug_mode("error")
    try:
        later = [stepper.take(np.arange(32), step, 0.01) for step in range(1, 20)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert later[-1] < first


def test_an_interrupted_run_resumes(home, device, replays, monkeypatch):
    compute_in(monkeypatch, torch.float32)
    settings = recipe(dropout=0.2, word_dropout=0.1)
    toy.train(home, "whole", DIALOGUES, settings, device)
    before_step(monkeypatch, 16, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(BackchatError, match="Stopped at 57%"):
        toy.train(home, "parts", DIALOGUES, settings, device)
    toy.train(home, "parts", [], {}, device, resume=True)
    assert_same_weights(home, "whole", "parts", 5e-3 if device == "cuda" else 0)
    assert replays


def test_the_graphs_go_on_after_a_step_back(home, device, replays, monkeypatch, caplog):
    before_step(monkeypatch, 35, lambda trainer: trainer._model.output_bias.data.fill_(math.nan))
    scores = toy.train(home, "model", DIALOGUES, recipe(steps=90, validations=3), device).scores
    assert caplog.text.count("diverged") == 1
    assert scores["perplexity"] < 0.5 * scores["unigram_perplexity"]
    assert len(replays) > 70


@pytest.mark.cuda
@NO_GPU
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_model_trained_on_a_gpu_answers_there_and_on_a_cpu(home, device, replays):
    toy.train(home, "model", toy.dialogues("Ahoy"), device=device)
    assert len(replays) > 100
    for place in ("cuda", "cpu"):
        loaded = load(Catalog(home / "models"), "model", torch.device(place))
        requests = [
            Request(["Say red"], DecodeOptions(decode=m), 0) for m in ("greedy", "beam", "sample")
        ]
        assert bare_replies(LoadedModel.of(loaded), requests) == ["Ahoy red"] * 3
