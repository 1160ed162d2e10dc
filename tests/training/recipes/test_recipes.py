import json
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.errors import BackchatError
from engine.replies.responder import Request, Responder, bare_replies
from engine.text.blocklist import Blocklist
from engine.text.config import TextConfig
from engine.text.subword import SubwordTokenizer
from tests.support import toy
from tests.support.command import backchat
from training.data.dialogues import Dialogue, write_dialogues
from training.data.pairs import PairEncoder
from training.recipes import SHIPPED, automatic, combine, read_recipe

SMALL = [
    "width=32",
    "heads=1",
    "steps=150",
    "batch=16",
    "dropout=0",
    "word_dropout=0",
    "validations=2",
]
ENGLISH = {"Don't you like cats?": "I love cats.", "Where's the café?": "Over there!"}
CHINESE = {"你在哪里": "我在家里", "今天天气怎么样": "天气很好"}


def pairs_of(table):
    return [Dialogue(pair, (1,)) for pair in table.items()] * 25


def trained(home, name, table, *settings):
    toy.train(home, "model", pairs_of(table), read_recipe(name, [*SMALL, *settings]))
    return load(Catalog(home / "models"), "model", torch.device("cpu"))


@pytest.mark.parametrize(
    ("name", "settings", "table", "expected"),
    [
        ("luong", ["rate=0.003"], ENGLISH, ["i love cats .", "over there !"]),
        (
            "luong",
            ["rate=0.003", "teacher_forcing=0", "attention=concat"],
            ENGLISH,
            ["i love cats .", "over there !"],
        ),
        ("bahdanau", ["rate=0.01"], ENGLISH, ["i love cats.", "over there!"]),
        ("char-buckets", [], CHINESE, list(CHINESE.values())),
        ("jieba-gru", ["rate=0.01"], CHINESE, list(CHINESE.values())),
        ("word2vec", ["decode=greedy"], CHINESE, list(CHINESE.values())),
    ],
)
def test_each_recipe_learns_and_answers(home, name, settings, table, expected):
    checkpoint = trained(home, name, table, *settings)
    requests = [Request([prompt], seed=0) for prompt in [*table, "zxqv 𠮷 🦑"]]
    *known, unknown = Responder(Blocklist.load()).respond(LoadedModel.of(checkpoint), requests)
    assert [answer.text for answer in known] == expected
    assert unknown.text
    assert "bits_per_byte" not in checkpoint.manifest.scores
    assert ("perplexity_5x10" in checkpoint.manifest.scores) == (name == "char-buckets")


def test_a_capped_vocabulary_never_shows_its_unknown_mark(home):
    table = {f"say w{n}": f"ok w{n} done" for n in range(40)}
    checkpoint = trained(home, "jieba-gru", table, "vocabulary=20", "steps=30")
    assert len(checkpoint.tokenizer.words) == 20
    for reply in bare_replies(LoadedModel.of(checkpoint), [Request([prompt]) for prompt in table]):
        assert set(reply.split()) <= set(checkpoint.tokenizer.words)


def test_the_luong_recipe_drops_long_pairs_and_rare_words(home, capsys):
    extra = [("one " * 10, "over there"), ("over there", "zebra"), ("cats " * 9, "cats")]
    dialogues = pairs_of(ENGLISH) + [Dialogue(pair, (1,)) for pair in extra]
    assert (
        toy.train(home, "model", dialogues, read_recipe("luong", [*SMALL, "steps=1"])).pairs == 51
    )
    assert "1 too long, 1 with a rare word" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "settings", "table", "advice"),
    [
        ("luong", [], ENGLISH, r"to validate on \(left out: 1 with a rare word\)"),
        ("default", [], {"": ""}, "no replies"),
        ("word2vec", ["vectors=~vectors.bin"], ENGLISH, "Cannot read ~vectors.bin"),
    ],
)
def test_a_run_that_cannot_start_says_why(home, name, settings, table, advice):
    recipe = read_recipe(name, [*SMALL, *settings])
    with pytest.raises(BackchatError, match=advice):
        toy.train(home, "model", pairs_of(table), recipe, valid=[Dialogue.of(["cats", "zebra"])])


@pytest.mark.parametrize("frozen", [True, False])
def test_embeddings_start_from_a_vector_file(home, tmp_path, frozen):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("2 6\n天气 1 0 0 0 0 0\n家里 -1 0 0 0 0 0\n", "utf-8")
    settings = [f"vectors={vectors}", f"freeze_vectors={json.dumps(frozen)}", "steps=5"]
    checkpoint = trained(home, "word2vec", CHINESE, *settings)
    (row,) = checkpoint.model.embedding.weight[checkpoint.tokenizer.encode("天气")]
    assert torch.allclose(row, torch.eye(6)[0], atol=0.1)
    assert torch.allclose(row, torch.eye(6)[0], atol=1e-6) == frozen


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("pairs", [1, 3000, 100_000, 5_000_000])
def test_every_shipped_recipe_is_valid_for_any_corpus_and_device(name, pairs):
    for gpu in (True, False):
        assert combine(automatic(pairs, gpu, False), read_recipe(name)).train.batch >= 1


@pytest.mark.parametrize(
    ("name", "settings", "advice"),
    [
        ("lung", [], "one of: bahdanau"),
        ("default", ["speed=1"], "names no key"),
        ("default", ["rate=fast"], "train.rate"),
        ("default", ["epochs=1e308"], "train.epochs"),
        ("default", ["attention=none"], "classic"),
        ("default", ["vectors=learn"], "text.tokenizer"),
    ],
)
def test_a_bad_recipe_says_what_to_correct(name, settings, advice):
    with pytest.raises(BackchatError, match=advice):
        combine(automatic(1000, False, False), read_recipe(name, settings))


TOKENIZER = SubwordTokenizer.train(["ab ba 你在哪里"], 300)


@given(
    st.lists(st.text("ab 你在哪里🦑", max_size=9), min_size=2, max_size=7),
    st.integers(1, 4),
    st.integers(2, 30),
)
def test_training_and_serving_give_a_model_the_same_ids(turns, most_turns, most_tokens):
    text = TextConfig(context_turns=most_turns, context_tokens=most_tokens)
    dialogue = Dialogue(tuple(turns), tuple(range(1, len(turns))))
    pairs = PairEncoder(TOKENIZER, text).build([dialogue, dialogue])
    for row in range(len(pairs)):
        served = TOKENIZER.encode_context(
            turns[: row % len(dialogue.learn) + 1], most_turns, most_tokens
        )
        assert pairs.tensors(np.array([row]))[0].tolist() == [served]


def test_an_epoch_holds_each_pair_once_with_little_padding():
    rng = random.Random(0)
    dialogues = [
        Dialogue(("🦑" * rng.randint(1, 9), "🦑" * rng.randint(1, 9)), (1,)) for _ in range(2000)
    ]
    pairs = PairEncoder(TOKENIZER, TextConfig()).build(dialogues)
    batches = pairs.shuffled_batches(np.random.default_rng(0), 16)
    assert sorted(np.concatenate(batches)) == list(range(2000))
    cells = sum(part.numel() for batch in batches for part in pairs.tensors(batch))
    assert cells < 1.15 * len(pairs.tokens)
    buckets = [(10, 10), (20, 25), (40, 50)]
    for batch in pairs.shuffled_batches(np.random.default_rng(0), 16, buckets):
        assert len(set(pairs.bucket_of(buckets)[batch])) == 1


def test_a_vocabulary_grows_to_hold_a_corpus_of_many_characters():
    characters = [chr(0x4E00 + n) for n in range(900)]
    assert len(SubwordTokenizer.train(characters * 3, 300).encode(characters[5])) == 1


def test_a_recipe_sets_the_share_that_is_held_out(tmp_path):
    write_dialogues(
        tmp_path / "chat.jsonl", (Dialogue((f"Q{n}", f"A{n}"), (1,)) for n in range(200))
    )
    settings = [part for key in [*SMALL, "steps=1", "min_count=1"] for part in ("--set", key)]
    result = backchat("train", "chat.jsonl", "--name", "b", "--recipe", "bahdanau", *settings)
    assert "170 pairs to train on and 30 to validate on" in result.stdout
