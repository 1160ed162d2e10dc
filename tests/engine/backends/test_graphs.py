"""Decoding through graphs: real ones on a GPU, and an imitation of their rules on a CPU."""

import logging
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
import torch

from engine.backends.graphs import Graphs
from engine.backends.precision import for_decoding
from engine.checkpoints.checkpoint import load
from engine.replies.decoding import sampling
from engine.replies.decoding.beam import beam_search
from engine.replies.decoding.choice import Draw
from engine.replies.decoding.decoder import Task, capture_graphs, decode
from engine.replies.decoding.options import Options
from engine.replies.decoding.sampling import sample
from tests.support import toy
from tests.support.architectures import CONFIGS, NO_GPU, rows, tokens, untrained
from tests.support.replay import TapeRecorder, replay_on_cpu

KINDS = [c for c in CONFIGS if c.bidirectional and (c.cell == "gru" or c.attention == "general")]
ASKED = [Task([f"Say {colour}"], Options(), seed) for seed, colour in enumerate(toy.COLOURS)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])])
def device(request, monkeypatch):
    if request.param == "cpu":
        replay_on_cpu(monkeypatch)
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)  # no shortcuts in numpy
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return torch.device(request.param)


@pytest.mark.parametrize("config", KINDS, ids=lambda c: f"{c.layout}-{c.attention}-{c.cell}")
def test_graphs_write_what_plain_calls_do(config, device, monkeypatch):
    monkeypatch.setattr(sampling, "_GPU_STEPS", 2)
    monkeypatch.setattr(sampling, "_GPU_FEWEST_ROWS", 1)
    model, graphs = untrained(config).to(device), Graphs(device)
    fast = for_decoding(model, torch.float32)
    for seed in range(3):  # the first captures, and the others replay on new values
        sources = rows(seed, (3, 9, 1))
        draws = [Draw(4, 1.5, 9, seed=seed), Draw(2, 0.7, 5, 0.9, seed=seed), Draw()]
        for search in (
            lambda m, g, s=sources, d=draws: sample(m, s, d, 7, True, g),
            lambda m, g, s=sources: sample(m, s, [Draw()] * 3, 7, False, g),
            lambda m, g, s=sources: beam_search(m, s, [3, 1, 2], 7, g),
        ):
            found, expected = search(fast, graphs), search(model, None)
            assert tokens(found) == tokens(expected)
            scores = [[n for cs in each for c in cs for n in c[1:]] for each in (found, expected)]
            assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert 6 <= len(graphs) <= 10


def sailor(catalog, device):
    # The imitation cannot see what int8 layers do outside torch.
    return load(catalog, "sailor", device, "float32" if device.type == "cpu" else "auto")


@pytest.mark.parametrize("method", ["greedy", "beam", "sample", "rank"])
def test_no_batch_needs_a_graph_that_the_warm_up_left_out(catalog, device, method, monkeypatch):
    monkeypatch.setattr(sampling, "_GPU_STEPS", 1)  # so that each reply takes several replays
    checkpoint, options = sailor(catalog, device), Options(decode=method, candidates=4)
    capture_graphs(checkpoint, options, 3)
    captured = len(checkpoint.graphs)
    tasks = [replace(task, options=options, accepts=bool) for task in ASKED]
    for size in (1, 2, 3):
        assert decode(checkpoint, tasks[:size]) == [f"Ahoy {c}" for c in toy.COLOURS[:size]]
        decode(checkpoint, [replace(tasks[0], turns=["I like red" * 3 * size])] * size)
    assert len(checkpoint.graphs) == captured > 0


@pytest.mark.cuda
@NO_GPU
def test_one_checkpoint_answers_while_anothers_graphs_are_captured(catalog):
    serving, loading = (load(catalog, name, torch.device("cuda")) for name in toy.VOICES)
    capture_graphs(serving, Options(), 8)
    loader = threading.Thread(target=capture_graphs, args=(loading, Options(), 64))
    loader.start()
    answered = 0
    while loader.is_alive():
        assert decode(serving, ASKED) == [f"Ahoy {colour}" for colour in toy.COLOURS]
        answered += 1
    assert answered > 5
    assert len(loading.graphs) > len(serving.graphs) > 0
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
    checkpoint = sailor(catalog, torch.device("cpu"))
    for _ in range(2):
        assert decode(checkpoint, ASKED[:1]) == ["Ahoy red"]
    assert [r.levelno for r in caplog.records if "out of memory" in r.message] == [logging.WARNING]
