import gzip
import lzma
import random
from pathlib import Path

import numpy as np
import pytest
from gensim.models import Word2Vec

from engine.errors import BackchatError
from training.data.vectors import learn_vectors, load_vectors

WORDS = ["</s>", "宝玉", "tea"]
MATRIX = np.array([[0.5, -1.25, 2e-5], [1, 2, 3], [-4, 0, 0.1]], np.float32)


def binary(words=WORDS):
    rows = [f"{w} ".encode() + row.tobytes() + b"\n" for w, row in zip(words, MATRIX, strict=True)]
    return b"3 3\n" + b"".join(rows)


def text(end="\n"):
    rows = [" ".join([word, *map(str, row)]) for word, row in zip(WORDS, MATRIX, strict=True)]
    return "".join(row + end for row in ["3 3", *rows]).encode()


def saved(content, name="vectors"):
    Path(name).write_bytes(content)
    return Path(name)


@pytest.mark.parametrize("content", [binary(), text(), text("\r\n"), text(" \n")])
@pytest.mark.parametrize(
    ("name", "pack"), [("v.bin", bytes), ("v.xz", lzma.compress), ("v.gz", gzip.compress)]
)
def test_the_content_tells_the_format(content, name, pack):
    vectors = load_vectors(saved(pack(content), name))
    assert vectors.words == WORDS
    np.testing.assert_array_equal(vectors.matrix, MATRIX, strict=True)


def test_a_repeated_word_keeps_its_first_vector():
    vectors = load_vectors(saved(binary(["a", "a", "b"])))
    assert vectors.words == ["a", "b"]
    np.testing.assert_array_equal(vectors.matrix, MATRIX[[0, 2]])


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"", "v", "malformed"),
        (b"It is a truth universally acknowledged\n", "v", "malformed"),
        (b"0 3\n", "v", "empty"),
        (binary()[:-6], "v", "ends early"),
        (text().replace(b"3 3", b"4 3"), "v", "ends early"),
        (text().replace(b"3 3", b"3 4"), "v", "malformed"),
        (text().replace(b"0.5", b"half"), "v", "malformed"),
        (text().replace(b"0.5", b"nan"), "v", "not numbers"),
        (text(), "v.xz", "Cannot read"),
        (text(), "v.gz", "Cannot read"),
        (lzma.compress(text())[:-40], "v.xz", "ends early"),
    ],
)
def test_a_broken_file_is_explained(content, name, cause):
    with pytest.raises(BackchatError, match=cause) as caught:
        load_vectors(saved(content, name))
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_named():
    with pytest.raises(BackchatError, match=r"absent\.bin \(No such file"):
        load_vectors(Path("absent.bin"))


def test_words_that_keep_the_same_company_get_near_vectors():
    rng = random.Random(0)
    topics = [[f"{topic}{number}" for number in range(50)] for topic in "ab"]
    sentences = [rng.choices(rng.choice(topics), k=10) for _ in range(400)]
    vectors = learn_vectors(sentences, width=16)
    unit = vectors.matrix / np.linalg.norm(vectors.matrix, axis=1, keepdims=True)
    nearest = (unit @ unit.T).argsort()[:, -2]
    assert [vectors.words[row][0] for row in nearest] == [word[0] for word in vectors.words]


def test_the_end_of_a_very_long_sentence_is_learned():
    words = [str(number) for number in range(10_000)]
    tail = [f"end{number}" for number in range(20)]
    vectors = learn_vectors([words + tail * 20], width=4)
    # An untouched vector keeps its initial values, which lie within 1 / width of zero.
    assert np.abs(vectors.matrix[vectors.words.index("end0")]).max() > 1 / 4


@pytest.mark.parametrize(
    ("words_read", "seconds", "passes"), [(10**7, 600, 15), (250, 600, 3), (10**7, 0, 1)]
)
def test_a_long_text_or_a_time_limit_gets_fewer_passes(monkeypatch, words_read, seconds, passes):
    rates, train = [], Word2Vec.train

    def noted(model, *arguments, **options):
        rates.append(options["end_alpha"])
        return train(model, *arguments, **options)

    monkeypatch.setattr(Word2Vec, "train", noted)
    monkeypatch.setattr("training.data.vectors._WORDS_READ", words_read)
    learn_vectors([["a", "b"] * 50], width=4, seconds=seconds)
    assert len(rates) == passes
    assert rates == sorted(rates, reverse=True)
    assert not seconds or rates[-1] == pytest.approx(1e-4)


def test_a_tiny_corpus_works_and_the_seed_decides():
    first, again, other = (learn_vectors([["hi", "there"], []], seed=s) for s in (0, 0, 1))
    assert sorted(first.words) == ["hi", "there"]
    assert first.matrix.shape == (2, 200)
    assert np.array_equal(first.matrix, again.matrix)
    assert not np.array_equal(first.matrix, other.matrix)


def test_no_words_are_refused():
    with pytest.raises(BackchatError, match="no words"):
        learn_vectors([[]])


# gensim opens such a file a second time, and leaves that to be closed by the collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_glove_file_has_no_first_line_of_sizes():
    Path("glove.txt").write_text("the 0.5 0.25\nand 1 -2\n")
    vectors = load_vectors(Path("glove.txt"))
    assert (vectors.words, vectors.matrix.tolist()) == (["the", "and"], [[0.5, 0.25], [1, -2]])
