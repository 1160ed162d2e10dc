"""How a bank is stored, held and searched."""

import json
import lzma

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from engine.checkpoints.bank import Bank, Section
from engine.checkpoints.compact import Texts, Vectors


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


VECTORS = unit(np.random.default_rng(0).normal(size=(7, 128)))
ARRAYS = {
    "kinds": np.array([2, 0], np.int32),
    "context_starts": np.array([0, 3, 4], np.int32),
    "reply_starts": np.array([0, 2, 3], np.int32),
    "log_priors": np.array([-1, -2, -3], np.float32),
}
TEXTS = {"borrowed": ["", "tea"], "messages": ["a", "", "ÿ", "b"], "replies": ["你好\n", '"', "\0"]}
BOTH = {"context_vectors": VECTORS[:4], "reply_vectors": VECTORS[4:]}
RANKER = {"mean": np.ones(3, np.float32)}


def todays():
    return Bank({"zh": Section(**ARRAYS, **TEXTS, **BOTH, rarity={"a": 0.5})}, RANKER).serialize()


def format_2():
    arrays = ARRAYS | {name: Vectors.of(vectors).packed for name, vectors in BOTH.items()}
    texts = lzma.compress(json.dumps({"zh": TEXTS | {"rarity": {"a": 0.5}}}).encode())
    return safetensors.numpy.save(
        {f"zh.{name}": array for name, array in arrays.items()}
        | {"texts": np.frombuffer(texts, np.uint8), "ranker.mean": RANKER["mean"]}
    )


@pytest.mark.parametrize("stored", [todays, format_2])
def test_a_stored_bank_keeps_everything_and_nearly_its_vectors(stored):
    bank = Bank.parse(stored())
    section = bank.sections["zh"]
    assert {name: list(getattr(section, name)) for name in TEXTS} == TEXTS
    assert all(np.array_equal(getattr(section, name), array) for name, array in ARRAYS.items())
    assert all((getattr(section, name)[:] * x).sum(1).min() > 0.98 for name, x in BOTH.items())
    assert section.rarity == {"a": 0.5}
    assert bank.serialize() == todays()


@pytest.mark.parametrize("part", ["zh.sets", "zh.replies", "zh.reply_vectors", "zh.rarity"])
def test_a_part_that_is_noise_is_no_bank(part):
    arrays = safetensors.numpy.load(todays()) | {part: np.arange(99, dtype=np.uint8)}
    with pytest.raises(ValueError, match="not a bank"):
        Bank.parse(safetensors.numpy.save(arrays))


@given(st.lists(st.text("aÿ好\n\0?", max_size=2)), st.text("aÿ好?", max_size=2))
def test_texts_behave_as_their_list(listed, sought):
    texts = Texts.of(listed)
    assert list(texts) == texts[:] == [texts[i] for i in range(-len(listed), 0)] == listed
    assert texts.places(sought) == [i for i, text in enumerate(listed) if text == sought]
    assert (sought in texts) == (sought in listed)


def test_the_signs_find_nearly_all_of_the_nearest_contexts(starter):
    section = starter.checkpoint.bank.sections["en"]
    every, found = section.context_vectors[:], []
    for query in section.reply_vectors[::500]:  # unlike any context, and so the hard case
        nearest = np.argsort(-(every @ query))[:20]
        found.append(np.isin(nearest, section.context_index.nearby(query)).mean())
    assert np.mean(found) > 0.98


def test_many_equal_vectors_give_no_more_rows():
    same = Vectors.of(VECTORS[:1].repeat(40_000, 0))
    assert 0 < len(same.nearby(VECTORS[0])) < 2000
