"""Decoding through graphs: real ones on a GPU, and an imitation of their rules on a CPU."""

import logging
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
import torch

from engine.backends.draws import Draw
from engine.backends.graphs import GraphBackend
from engine.backends.loaded import LoadedModel
from engine.backends.pytorch import sampling
from engine.backends.pytorch.backend import TorchBackend
from engine.backends.pytorch.beam import beam_search
from engine.backends.pytorch.sampling import sample
from engine.checkpoints.checkpoint import load
from engine.model.config import DecodeOptions
from engine.replies.decoding.decoder import Task, capture_graphs, decode
from tests.support import toy
from tests.support.architectures import CONFIGS, NO_GPU, name_of, rows, tokens, untrained
from tests.support.replay import TapeRecorder, replay_on_cpu

KINDS = [c for c in CONFIGS if c.bidirectional and (c.cell == "gru" or c.attention == "general")]
ASKED = [Task([f"Say {colour}"], DecodeOptions(), seed) for seed, colour in enumerate(toy.COLOURS)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])])
def device(request, monkeypatch):
    if request.param == "cpu":
        replay_on_cpu(monkeypatch)
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)  # no shortcuts in numpy
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return torch.device(request.param)


@pytest.mark.parametrize("config", KINDS, ids=name_of)
def test_graphs_write_what_plain_calls_do(config, device, monkeypatch):
    monkeypatch.setattr(sampling, "_GPU_STEPS", 2)
    monkeypatch.setattr(sampling, "_GPU_FEWEST_ROWS", 1)
    model = untrained(config).to(device)
    fast, plain = GraphBackend(model), TorchBackend(model)
    for seed in range(3):  # the first captures, and the others replay on new values
        sources = rows(seed, (3, 9, 1))
        draws = [Draw(4, 1.5, 9, seed=seed), Draw(2, 0.7, 5, 0.9, seed=seed), Draw()]
        for search in (
            lambda m, s=sources, d=draws: sample(m, s, d, 7, True),
            lambda m, s=sources: sample(m, s, [Draw()] * 3, 7, False),
            lambda m, s=sources: beam_search(m, s, [3, 1, 2], 7),
        ):
            found, expected = search(fast), search(plain)
            assert tokens(found) == tokens(expected)
            scores = [[n for cs in each for c in cs for n in c[1:]] for each in (found, expected)]
            assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert 6 <= len(fast.graphs) <= 10


def sailor(catalog, device):
    checkpoint = load(catalog, "sailor", device)
    if device.type == "cuda":
        return LoadedModel.of(checkpoint)
    return LoadedModel(checkpoint, GraphBackend(checkpoint.model))


@pytest.mark.parametrize("method", ["greedy", "beam", "sample", "rank"])
def test_no_batch_needs_a_graph_that_the_warm_up_left_out(catalog, device, method, monkeypatch):
    monkeypatch.setattr(sampling, "_GPU_STEPS", 1)  # so that each reply takes several replays
    loaded, options = sailor(catalog, device), DecodeOptions(decode=method, candidates=4)
    capture_graphs(loaded, options, 3)
    captured = len(loaded.backend.graphs)
    tasks = [replace(task, options=options, accepts=bool) for task in ASKED]
    for size in (1, 2, 3):
        assert decode(loaded, tasks[:size]) == [f"Ahoy {c}" for c in toy.COLOURS[:size]]
        decode(loaded, [replace(tasks[0], turns=["I like red" * 3 * size])] * size)
    assert len(loaded.backend.graphs) == captured > 0


@pytest.mark.cuda
@NO_GPU
def test_one_checkpoint_answers_while_anothers_graphs_are_captured(catalog):
    serving, loading = (
        LoadedModel.of(load(catalog, name, torch.device("cuda"))) for name in toy.VOICES
    )
    capture_graphs(serving, DecodeOptions(), 8)
    loader = threading.Thread(target=capture_graphs, args=(loading, DecodeOptions(), 64))
    loader.start()
    answered = 0
    while loader.is_alive():
        assert decode(serving, ASKED) == [f"Ahoy {colour}" for colour in toy.COLOURS]
        answered += 1
    assert answered > 5
    assert len(loading.backend.graphs) > len(serving.backend.graphs) > 0
    assert decode(loading, ASKED) == [f"Beep {colour}" for colour in toy.COLOURS]


SPOILED = """
import torch
from engine.backends.graphs import Graphs
graphs, x = Graphs(torch.device("cuda")), torch.ones(2, device="cuda")
assert graphs.run(lambda x: x * x.sum().item(), x).tolist() == [2, 2]
assert torch.rand(1, device="cuda").item() < 1
"""


@pytest.mark.cuda
@NO_GPU
def test_the_gpu_stays_usable_after_it_refuses_a_capture():
    result = subprocess.run([sys.executable, "-c", SPOILED], capture_output=True, text=True)
    assert (result.returncode, "without CUDA graphs" in result.stderr) == (0, True), result.stderr


def test_a_capture_that_fails_costs_only_speed(catalog, monkeypatch, caplog):
    def refuse(self, work):
        raise torch.OutOfMemoryError

    replay_on_cpu(monkeypatch)
    monkeypatch.setattr(TapeRecorder, "record", refuse)
    loaded = sailor(catalog, torch.device("cpu"))
    for _ in range(2):
        assert decode(loaded, ASKED[:1]) == ["Ahoy red"]
    assert [r.levelno for r in caplog.records if "out of memory" in r.message] == [logging.WARNING]
