from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.corpora import count_pairs, dumps, learned, run, splits, write
from training.data.corpus import CorpusFiles, gather


def test_one_reply_to_everything_is_capped_and_reported():
    rows = [[f"q{i}", "^_^" if i < 120 else chr(0x1F400 + i)] for i in range(200)]
    report = run(*write({"x.jsonl": dumps(*rows, ["Q0!", "^_^"])}))
    assert +report.dropped == {"duplicate": 1, "reply too common": 100}
    assert report.capped == {"^_^": 120}
    assert Counter(a for split in splits() for _, a in learned(split))["^_^"] == 20
    assert "'^_^' 120" in "".join(report.lines())
    assert run("x.jsonl", reply_cap=500).kept == 200


TURNS = st.sampled_from([*"abcdefgh", "", "www.example.org", "x" * 2001, "\ufffd"])


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(TURNS, max_size=12), max_size=12))
def test_every_pair_is_accounted_for_and_none_is_invented_or_leaks(rows):
    rows = [*rows, ["y", "z"]]
    report = run(*write({"x.jsonl": dumps(*rows)}))
    adjacent = [pair for row in rows for pair in pairwise(row) if all(pair)]
    kept = [pair for split in splits() for pair in learned(split)]
    assert report.read == len(adjacent) == len(kept) + report.dropped.total()
    assert sorted(kept) == sorted({p for p in adjacent if set(p) <= set("abcdefghyz")})
    assert list(report.pairs.values()) == [count_pairs(split) for split in splits()]
    assert report.pairs["train"]
    assert {p for split in splits() for d in split for p in pairwise(d.turns)} <= set(adjacent)


def test_held_out_dialogues_are_whole_and_not_even_context_elsewhere():
    rows = [[f"{i}{turn}" for turn in "abc"] for i in range(200)]
    near_copies = [[*row, f"{row[0]} more"] for row in rows[:150]]
    run(*write({"x.jsonl": dumps(*rows, *near_copies)}))
    train, valid, test = ({p for d in split for p in pairwise(d.turns)} for split in splits())
    assert 27 <= len(valid) <= 29
    assert 27 <= len(test) <= 29
    assert len(train | valid | test) == len(train) + len(valid) + len(test)


@pytest.mark.parametrize("length", [3, 60, 1000])
def test_one_long_dialogue_loses_no_pair_and_gives_a_validation_split(length):
    lines = [f"line {i}" for i in range(length)]
    corpus = gather(CorpusFiles([Path(*write({"x.txt": "\n".join(lines)}))]), Path("scratch"))
    assert sorted(learned(corpus.train) + learned(corpus.valid)) == sorted(pairwise(lines))
    assert 0 < count_pairs(corpus.valid) <= max(1, length / 10)
