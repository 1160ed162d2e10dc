import json
import random
import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from backchat.cli import app
from backchat.settings import load_settings
from engine.errors import BackchatError
from training.data.vectors import Vectors
from training.writer.model import BREAK, CONTEXT, Writer, continue_text, load, next_words, publish
from training.writer.train import Novel, accuracy, fit, share_of, train_writer, unit_vectors

# What each animal eats is three words away from it, so guessing it takes memory.
MEALS = {"cat": "fish", "dog": "bones", "cow": "grass", "bee": "nectar"}
CHINESE = ["宝玉喜欢读书。", "姐姐正在喝茶。", "老太太已经睡觉了。"]


def english(count):
    animals = random.Random(0).choices(list(MEALS), k=count)
    return [f"The {animal} always eats {MEALS[animal]}." for animal in animals]


def train(novel, device="cpu"):
    with patch("training.writer.train._WIDTH", 32):
        return train_writer(novel, torch.device(device), lambda _: None)


@pytest.fixture(scope="module")
def result():
    # Only the test part has a zebra.
    return train(Novel.of([*english(500), "zebra"]))


@pytest.fixture
def writer(result):
    return result[0]


def untrained(words):
    return Writer(words, torch.eye(len(words)), 4).eval()


def test_the_parts_are_contiguous_and_apart():
    words = [f"w{number}" for number in range(999)]
    novel = Novel.of([" ".join(words)])
    assert novel.train + novel.valid + novel.test == [*words, BREAK]
    assert len(novel.valid) == len(novel.test) == 50


def test_a_short_text_is_refused():
    with pytest.raises(BackchatError, match="at least 500"):
        Novel.of(["Too short."])


def test_it_beats_the_commonest_word(result):
    _, scores = result
    assert scores["baseline"] == pytest.approx(1 / 7, abs=0.02)
    assert scores["accuracy"] > 0.8


def test_nothing_is_learned_from_held_out_text(monkeypatch):
    seen = []

    def learn(sentences, seconds):
        seen.extend(word for sentence in sentences for word in sentence)
        return Vectors(["a"], np.ones((1, 2), np.float32))

    monkeypatch.setattr("training.writer.train.learn_vectors", learn)
    writer, scores = train(Novel(["a", "b"] * 20, ["valid"] * 30, ["test"] * 30))
    assert set(seen) == set(writer.words) == {"a", "b"}
    assert scores == {"accuracy": 0, "baseline": 0}


def test_accuracy_and_its_baseline_score_the_same_places():
    writer = untrained(["only"])
    ids = writer.encode(["only"] * (CONTEXT + 1) + ["other"] * 3)
    assert accuracy(writer, ids) == share_of(0, ids) == 0.25


def test_a_prediction_rests_on_the_last_twenty_words():
    writer = untrained(["a", "b"])
    for length, same in [(CONTEXT, True), (2, False)]:
        rows = torch.stack([writer.encode([first] + ["a"] * length) for first in "ab"])
        assert torch.equal(*writer.next_scores(rows)) == same


def test_a_deadline_cuts_training_short():
    writer = untrained(["a", "b"])
    ids = writer.encode(["a", "b"] * 20_000)
    progress = fit(writer, ids, ids[:50], 0.0)
    assert 10 < progress.steps < 100
    assert progress.share == 1


def test_a_files_vectors_go_to_their_words_and_the_rest_are_made_up():
    source = Vectors(["cat", "unused", "tea", "dog"], np.float32([[9, 1], [1, 1], [0, 1], [1, 0]]))
    vectors, found = unit_vectors(["dog", "missing", "tea", "cat"], source)
    assert found == 3
    assert vectors[0] @ vectors[3] > 0.9 > vectors[0] @ vectors[2]
    torch.testing.assert_close(vectors.norm(dim=1), torch.ones(4))


def test_crowded_vectors_are_spread_out():
    source = Vectors(["a", "b"], np.float32([[9, 1, 0], [9, 0, 1]]))
    vectors, _ = unit_vectors(["a", "b"], source)
    assert abs(vectors[0] @ vectors[1]) < 0.5


def test_a_file_may_lack_every_word():
    vectors, found = unit_vectors(["茶"], Vectors(["tea"], np.ones((1, 3), np.float32)))
    assert (vectors.shape, found) == ((1, 3), 0)


@pytest.mark.parametrize(("animal", "meal"), MEALS.items())
def test_it_continues_the_prompt(writer, animal, meal):
    text = continue_text(writer, f"The {animal}", 6, 0, None)
    assert text == f"The {animal} always eats {meal}.\nThe"


@pytest.mark.parametrize("prompt", ["", "zebra 🦓", "The cat " * 30])
def test_any_prompt_is_continued(writer, prompt):
    assert len(continue_text(writer, prompt, 5, 1, 0)) > len(prompt)


def test_the_seed_decides_the_text(writer):
    first, again, other = (next_words(writer, [], 40, 1, seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 40


def test_even_the_nearest_word_does_not_loop(writer):
    words = next_words(writer, [], 100, 0, None)
    runs = [tuple(words[start : start + 8]) for start in range(len(words) - 7)]
    assert len(set(runs)) == len(runs)


def test_a_loaded_writer_writes_the_same(writer, home):
    publish(home, "pets", writer, {})
    assert [path.name for path in home.iterdir()] == ["pets"]
    loaded = load(home, "pets")
    assert next_words(loaded, [], 30, 1, 0) == next_words(writer, [], 30, 1, 0)


def test_names_are_checked_and_never_reused(writer, home):
    with pytest.raises(BackchatError, match="backchat writer train"):
        load(home, "pets")
    publish(home, "pets", writer, {})
    with pytest.raises(BackchatError, match="taken"):
        publish(home, "pets", writer, {})
    with pytest.raises(BackchatError, match="choose one of: pets"):
        load(home, "pest")
    with pytest.raises(BackchatError, match="cannot name"):
        load(home, "../home/pets")


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2}, "newer"), ({"words": ["a"]}, "damaged"), ({"width": 8}, "damaged")],
)
def test_a_manifest_that_does_not_fit_is_explained(writer, home, change, cause):
    publish(home, "pets", writer, {})
    path = home / "pets" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(BackchatError, match=cause):
        load(home, "pets")


@pytest.mark.parametrize("file", ["manifest.json", "weights.safetensors"])
def test_a_truncated_file_is_explained(writer, home, file):
    publish(home, "pets", writer, {})
    path = home / "pets" / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BackchatError, match="damaged"):
        load(home, "pets")


def test_the_commands_learn_chinese_from_a_vector_file(home, monkeypatch):
    # In this process, to spare loading torch twice; `start` would replace pytest's logging.
    monkeypatch.setattr("backchat.cli.writer.start", load_settings)
    monkeypatch.setattr("training.writer.train._WIDTH", 32)
    Path("novel.txt").write_text("\n\n".join(random.Random(0).choices(CHINESE, k=300)), "utf-8")
    rows = [f"{w} {' '.join(map(str, np.eye(16)[n]))}" for n, w in enumerate(["读书", "姐姐"])]
    Path("zh.vec").write_text("\n".join(["2 16", *rows]), "utf-8")

    def run(command):
        return CliRunner().invoke(app, f"writer {command}", catch_exceptions=False).output

    said = run("train novel.txt --name 红楼 --vectors zh.vec --device cpu")
    assert "vectors for 2 of" in said
    assert re.search(r"^100% loss \d+\.\d\d; validation: [\d.]+%$", said, re.MULTILINE)
    measured, baseline = map(float, re.findall(r"([\d.]+)%", said.split("Published")[1]))
    assert measured > 3 * baseline
    assert (home / "writers" / "红楼").is_dir()
    assert run("write 红楼 姐姐 --words 3 --temperature 0") == "姐姐正在喝茶。\n"
    for refused in ["train novel.txt --name a --minutes 0", "write 红楼 姐姐 --temperature -1"]:
        with pytest.raises(BackchatError, match="must be"):
            run(refused)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_writer_from_the_gpu_writes_on_the_cpu(home):
    publish(home, "pets", *train(Novel.of(english(500)), "cuda"))
    assert next_words(load(home, "pets"), ["The", "cat"], 3, 0, None)[-1] == "fish"
