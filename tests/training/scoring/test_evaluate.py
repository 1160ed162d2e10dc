import json
import math
from dataclasses import replace

import pytest
import torch

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import load
from engine.model.config import DecodeOptions
from engine.model.layers import pad
from engine.replies.responder import Responder
from engine.text.blocklist import Blocklist
from engine.text.dullness import is_dull
from engine.text.tokenizer import EOS
from tests.support import toy
from tests.support.command import backchat
from training.data.dialogues import Dialogue, write_dialogues
from training.scoring.evaluate import distinct_2, evaluate
from training.scoring.shortfalls import top_share

CPU = torch.device("cpu")


def report_of(checkpoint, dialogues):
    return evaluate(
        LoadedModel.of(checkpoint),
        dialogues,
        Responder(Blocklist.load()),
        DecodeOptions(candidates=4),
        40,
    )


def test_bits_per_byte_counts_the_end_mark_and_leaves_out_long_replies(starter):
    turns = ("Hi", " 你好，there ", "x" * 201, "Fine.")
    nats = sum(
        starter.checkpoint.model(
            pad([starter.checkpoint.source(turns[:i])]),
            pad([[*starter.checkpoint.tokenizer.encode(turns[i]), EOS]]),
        ).sum()
        for i in (1, 3)
    )
    report = report_of(starter.checkpoint, [Dialogue(turns, (1, 2, 3))])
    assert report.bits_per_byte == pytest.approx(float(nats) / math.log(2) / (16 + 5), abs=1e-3)
    assert (report.replies_scored, report.hits_at_1) == (2, None)


def test_hits_at_1_tells_a_model_that_listens_from_chance(catalog):
    sailor = load(catalog, "sailor", CPU)
    others = [Dialogue((f"Count {n}", f"Number {n}"), (1,)) for n in range(15)]
    right = [Dialogue((f"Say {c}", f"Ahoy {c}"), (1,)) for c in toy.COLOURS] * 200
    wrong = [Dialogue(("Say red", d.turns[1]), (1,)) for d in right]
    without_prior = replace(
        sailor, manifest=sailor.manifest.model_copy(update={"has_prior": False})
    )
    report = report_of(without_prior, right + others)
    assert (report.ranked_by, report.decode) == ("mean likelihood", "sample")
    assert report.hits_at_1 > 0.95
    assert report_of(sailor, wrong + others).hits_at_1 < 0.3


def test_a_collapsed_model_is_flagged(home, catalog):
    smiles = [
        Dialogue((f"Line {n}", "^_^" if n % 5 < 3 else f"Reply {n * 7}"), (1,)) for n in range(200)
    ]
    toy.train(home, "smiler", smiles, {**toy.RECIPE, "train": {**toy.RECIPE["train"], "steps": 40}})
    assert report_of(load(catalog, "smiler", CPU), smiles).collapsed
    assert not report_of(load(catalog, "sailor", CPU), list(toy.dialogues("Ahoy", 30))).collapsed


def test_two_checkpoints_are_compared_beside_the_baselines(catalog, tmp_path):
    write_dialogues(tmp_path / "test.jsonl", toy.dialogues("Ahoy", 20))
    arguments = ["eval", "sailor", "test.jsonl", "--against", "robot"]
    report = json.loads(backchat(*arguments, "--json").stdout)
    human, shuffled, constant = (report["baselines"][k] for k in ("human", "random", "constant"))
    assert report["bits_per_byte"] < report["against"]["bits_per_byte"]
    assert human["relevance"] > shuffled["relevance"]
    assert constant["distinct_2"] < human["distinct_2"]
    assert backchat(*arguments).stdout.split()[:5] == [
        "sailor",
        "robot",
        "human",
        "random",
        "constant",
    ]


def test_diversity_scores():
    assert distinct_2(["a b c", "A b!", "你好"]) == 3 / 4
    assert top_share(["Yes.", "yes", "no", "maybe"], 1) == 0.5
    assert all(map(is_dull, ["I don’t know.", "Not really sure", "我不太清楚"]))
    assert not any(map(is_dull, ["I know, sure.", "我知道"]))


def test_perplexities_stand_side_by_side_only_for_one_tokenizer(catalog, with_voice, tmp_path):
    write_dialogues(tmp_path / "test.jsonl", toy.dialogues("Ahoy", 5))
    other = backchat("eval", "pal", "test.jsonl", "--against", "sailor").stdout
    assert "perplexity" not in other
    assert "bits per byte" in other
    same = json.loads(backchat("eval", "pal", "test.jsonl", "--against", "pal", "--json").stdout)
    assert same["perplexity"] == same["against"]["perplexity"] > 1
