from collections import Counter
from dataclasses import replace

import pytest
import torch

from engine.backends.draws import Candidate, Draw, sampling_table
from engine.backends.pytorch.sampling import top
from engine.model.config import DecodeOptions
from engine.model.sampling import choose
from engine.replies.decoding.decoder import (
    Task,
    beam_score,
    by_rank,
    decode,
    method_for,
    rank_score,
)
from engine.text.tokenizer import EOS

METHODS = ["greedy", "beam", "sample", "rank"]
PROMPTS = [
    ["Hi!"],
    ["你喜欢看电影吗？"],
    ["I have a dog.", "Nice!", "Do you have any pets at home?"],
]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"top_k": 4}, [0.5, 0.3, 0.15, 0.05]),
        ({"top_k": 2}, [0.625, 0.375, 0, 0]),
        ({"top_k": 4, "top_p": 0.9}, [0.526, 0.316, 0.158, 0]),
        ({"top_k": 4, "temperature": 0.5}, [0.685, 0.247, 0.062, 0.007]),
        ({}, [1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_with_the_right_frequencies(settings, expected):
    count = 20_000
    log_p = torch.tensor([0.5, 0.3, 0.15, 0.05]).log().expand(count, 4)
    table = torch.from_numpy(sampling_table([Draw(count, seed=0, **settings)], count, 1, 1))
    drawn = Counter(choose(*top(log_p, 4), table[:, 0])[:, 0].tolist())
    assert [drawn[token] / count for token in range(4)] == pytest.approx(expected, abs=0.012)
    assert {token for token in range(4) if expected[token]} == set(drawn)


def test_one_chats_options_never_affect_another(starter):
    tasks = [
        Task(
            turns,
            DecodeOptions(decode=method, temperature=0.5 + seed / 3, top_k=5 + 30 * seed),
            seed,
        )
        for method in METHODS
        for seed, turns in enumerate(PROMPTS)
    ]
    assert decode(starter, tasks) == [decode(starter, [task])[0] for task in tasks]


def test_seeds_vary_a_sampled_reply(starter):
    tasks = [Task(PROMPTS[2], DecodeOptions(decode="sample"), seed) for seed in range(8)]
    assert len(set(decode(starter, tasks))) > 4


def test_rank_prefers_the_reply_that_owes_more_to_the_context():
    dull, apt = Candidate((5, 6, EOS), -4.0, -4.0), Candidate((7, 8, EOS), -6.0, -15.0)
    assert rank_score(apt, DecodeOptions()) > rank_score(dull, DecodeOptions())
    no_prior = DecodeOptions(prior_weight=0)
    assert rank_score(apt, no_prior) < rank_score(dull, no_prior)


def test_the_length_penalty_lets_a_longer_reply_win():
    short, long = Candidate((5, EOS), -3.0), Candidate((5, 6, 7, 8, 9, EOS), -5.0)
    assert beam_score(long, DecodeOptions()) > beam_score(short, DecodeOptions())
    assert beam_score(long, DecodeOptions(length_penalty=0)) < beam_score(
        short, DecodeOptions(length_penalty=0)
    )


def test_only_a_model_with_a_prior_ranks(starter):
    without = replace(
        starter.checkpoint,
        manifest=starter.checkpoint.manifest.model_copy(update={"has_prior": False}),
    )
    assert [
        method_for(DecodeOptions(), checkpoint) for checkpoint in (starter.checkpoint, without)
    ] == [
        "rank",
        "sample",
    ]


def test_rank_passes_over_a_dull_reply_that_would_narrowly_win():
    candidates = [Candidate((n, EOS), log_p, -9.0) for n, log_p in enumerate([-30, -5, -4], 5)]
    for last, order in (("Rain.", [2, 1, 0]), ("I don't know.", [1, 2, 0])):
        texts = ["Odd.", "Snow.", last]
        ranked = by_rank(
            candidates, DecodeOptions(), lambda tokens, texts=texts: texts[tokens[0] - 5]
        )
        assert list(ranked) == [texts[index] for index in order]


@pytest.mark.parametrize(("size", "count"), [(8000, 40), (8000, 1), (8001, 6), (30, 40)])
def test_the_shortcut_finds_the_best_tokens(size, count):
    scores = torch.randn(5, size, generator=torch.Generator().manual_seed(0))
    scores[0, :: size // 16] += 9  # all in one group
    assert [x.tolist() for x in top(scores, count)] == [
        x.tolist() for x in scores.topk(min(count, size))
    ]
