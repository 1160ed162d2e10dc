"""A GPU and a CPU agree. On a CPU, the same tests run the GPU's back end without its graphs."""

import copy

import pytest
import torch

from engine.backends.graphs import GraphBackend
from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.model.config import DecodeOptions
from engine.replies.care_reader import CareReader
from engine.replies.choosing import Chooser
from engine.replies.decoding.decoder import Task
from engine.replies.responder import Request, bare_replies
from tests.support import toy
from tests.support.architectures import NO_GPU

CONTEXTS = [
    ["what music do you like?"],
    ["i burnt the toast again"],
    ["hey", "Do you have any pets?", "two cats"],
    ["my gran died on sunday"],
    ["今天加班到十点"],
    ["你好", "吃饭了吗？", "还没呢"],
    ["我真的撑不下去了"],
]


@pytest.fixture(
    scope="module", params=["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])]
)
def other(request, starter):
    model = copy.deepcopy(starter.checkpoint.model).to(request.param)
    dtype = torch.float16 if request.param == "cuda" else torch.float32
    return LoadedModel(starter.checkpoint, GraphBackend(model, dtype))


def test_the_bank_and_the_ranker_find_replies_of_the_same_worth(starter, other):
    tasks = [Task(turns, DecodeOptions(), 0) for turns in CONTEXTS]
    here, there = (Chooser(m, m.checkpoint.bank).shortlists(tasks) for m in (starter, other))
    for ours, theirs in zip(here, there, strict=True):
        assert {each.text for each in ours} & {each.text for each in theirs}
        best = max(each.sensible for each in ours)
        assert max(each.sensible for each in theirs) == pytest.approx(best, abs=0.15)


def test_care_reads_alike(starter, other):
    texts = [turns[-1] for turns in CONTEXTS]
    here, there = (CareReader(model).read(texts) for model in (starter, other))
    assert any(reading.subject() for reading in there)
    for ours, theirs in zip(here, there, strict=True):
        assert tuple(theirs) == pytest.approx(tuple(ours), abs=0.1)


@pytest.mark.cuda
@NO_GPU
def test_a_checkpoint_trained_on_a_gpu_answers_on_a_cpu(home):
    toy.train(home, "sailor", toy.dialogues("Ahoy"), device="cuda")
    model = LoadedModel.of(load(Catalog(home / "models"), "sailor", "cpu"))
    request = Request(["Say red"], DecodeOptions(decode="greedy"))
    assert bare_replies(model, [request]) == ["Ahoy red"]
