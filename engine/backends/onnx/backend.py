"""Runs the graphs of `engine.export`. A whole batch of replies is written in one call."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.backends.base import (
    CACHED_SECONDS,
    CACHED_TOKENS,
    THREAD_NAME,
    Backend,
    Floats,
    Rows,
    is_on_pool,
)
from engine.backends.draws import Candidate, Draw, candidates_of, first_bans, sampling_table
from engine.backends.onnx.sessions import Sessions
from engine.checkpoints.graph_file import Graphs
from engine.checkpoints.weights import Weights
from engine.model.batches import padded_ids, slots_for
from engine.model.turn_cache import TurnCache
from engine.text.tokenizer import BOS, EOS, NO_CONTEXT, PAD
from engine.text.turns import Turn

_MOST_THREADS = 8
_PASS_TOKENS, _PASS_PADDING = 192, 16  # of a sentence encoder
_RECURRENT_TOKENS, _RECURRENT_PADDING = 1024, 64
_TURNS_AT_ONCE = 256  # bounds memory
State = list[NDArray[Any]]
"""The decoder's first state. Each array has a row for each context."""


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdecimal() and int(asked) else min(cores or 1, _MOST_THREADS)
    return ThreadPoolExecutor(threads, THREAD_NAME), threads


def _of_like_length(turns: Iterable[Turn], most_tokens: int, padding: int) -> Iterator[list[Turn]]:
    """`padding` is as many tokens as cost the same as one more pass."""
    group: list[Turn] = []
    for turn in sorted(turns, key=len):
        size = len(turn) * len(group)
        if size >= most_tokens or size - sum(map(len, group)) > padding:
            yield group
            group = []
        group.append(turn)
    yield group


def _joined(parts: Sequence[State]) -> State:
    """The last part has the longest sources. Arrays of four axes are attention's memories."""
    joined = []
    for arrays in zip(*parts, strict=True):
        is_bias = arrays[-1].ndim == 4 and arrays[-1].shape[1:3] == (1, 1)
        shape, first = (sum(map(len, arrays)), *arrays[-1].shape[1:]), 0
        joined.append(np.full(shape, -np.inf if is_bias else 0, np.float32))
        for array in arrays:
            joined[-1][first:][tuple(map(slice, array.shape))] = array
            first += len(array)
    return joined


def _encode_turns(sessions: Sessions, turns: Sequence[Turn]) -> list[Floats]:
    """Each in a row of its own: at another place in a row, its sums would round differently."""

    def encode(group: Sequence[Turn]) -> list[tuple[Turn, Floats]]:
        (states,) = sessions.run("turns", padded_ids(group))
        return [(turn, x[: len(turn)].copy()) for turn, x in zip(group, states, strict=True)]

    pool, threads = _pool()
    share = max(1, min(_PASS_TOKENS, sum(map(len, turns)) // (1 if is_on_pool() else threads)))
    groups = list(_of_like_length(turns, share, _PASS_PADDING))[::-1]
    alone = len(groups) == 1 or is_on_pool()
    found = dict(chain(*(map if alone else pool.map)(encode, groups)))
    return [found[turn] for turn in turns]


def _hypotheses(*steps: NDArray[Any]) -> list[Candidate]:
    """From one context's part of what the beam's graph gives, each [steps, width]."""
    ended, ended_after, going, parents, tokens = (x.tolist() for x in steps)

    def leading_to(step: int, place: int) -> list[int]:
        written = []
        for earlier in range(step, -1, -1):
            written.append(tokens[earlier][place])
            place = parents[earlier][place]
        return written[::-1]

    finished = [
        Candidate((*leading_to(step - 1, ended_after[step][n]), EOS), ended[step][n])
        for step, n in np.argwhere(steps[0] > -np.inf).tolist()
    ]
    return finished or [
        Candidate(tuple(leading_to(len(going) - 1, place)), score)
        for place, score in enumerate(going[-1])
        if score > -np.inf
    ]


class OnnxBackend(Backend):
    _sources_a_pass = 8  # each takes megabytes, and more at once are no faster

    def __init__(self, graphs: Graphs, weights: Weights, int8: bool = True) -> None:
        self._sessions = Sessions(graphs, weights, int8)
        self._run, self._vocabulary = self._sessions.run, len(weights["output_bias"])
        self._turn_states: TurnCache[Floats] | None = None
        if "float32/turns" in graphs:
            encode = partial(_encode_turns, self._sessions)
            self._turn_states = TurnCache(encode, CACHED_TOKENS, CACHED_SECONDS)

    def _encode(self, sources: Rows) -> State:
        if self._turn_states is None:
            return self._encode_recurrently(list(map(tuple, sources)))
        ids = padded_ids(sources)
        found = np.concatenate(list(chain(*self._turn_states.of_rows(sources))))
        states = np.zeros((*ids.shape, found.shape[1]), np.float32)
        states[ids != PAD] = found
        return self._run("encode", ids, states)

    def _encode_recurrently(self, sources: Sequence[Turn]) -> State:
        groups = list(_of_like_length(sources, _RECURRENT_TOKENS, _RECURRENT_PADDING))
        if len(groups) == 1:
            return self._run("encode", padded_ids(sources))
        rows = {source: row for row, source in enumerate(chain(*groups))}
        state = _joined([self._run("encode", padded_ids(group)) for group in groups])
        return [x.take([rows[source] for source in sources], 0) for x in state]

    def _banned(self, draws: Sequence[Draw], rows: Sequence[int] | int) -> Floats:
        bans = first_bans(draws, len(draws))
        if bans is None:
            return np.zeros((1, self._vocabulary), np.float32)
        return np.where(bans, np.float32(-np.inf), np.float32(0)).repeat(rows, 0)

    def sample(
        self, sources: Rows, draws: Sequence[Draw], length: int, scored: bool = False
    ) -> list[list[Candidate]]:
        counts, widest = [draw.count for draw in draws], max(draw.top_k for draw in draws)
        each = max(counts)
        wanted = (np.arange(each) < np.array(counts)[:, None]).astype(np.int64)
        given: list[Any] = [*self._encode(sources), length, self._banned(draws, counts), wanted]
        if widest == 1 and not scored:
            tokens, *log_p = self._run("greedy", *given)
        else:
            table = sampling_table(draws, each, length, length)
            tokens, *log_p = self._run("sample", *given, table, min(widest, self._vocabulary))
        scores = log_p[0].T[None] if scored else np.zeros((0, *tokens.T.shape), np.float32)
        written = candidates_of(tokens.T, scores)
        found = [written[i * each : i * each + count] for i, count in enumerate(counts)]
        return self._with_priors(found) if scored else found

    def _with_priors(self, found: list[list[Candidate]]) -> list[list[Candidate]]:
        (log_p,) = self._token_log_p([(NO_CONTEXT, [c.tokens for c in chain(*found)])])
        priors = (float(tokens.sum(dtype=np.float64)) for tokens in log_p)
        return [[c._replace(log_prior=next(priors)) for c in own] for own in found]

    def beam_search(
        self, sources: Rows, draws: Sequence[Draw], length: int
    ) -> list[list[Candidate]]:
        by_width: dict[int, list[int]] = defaultdict(list)
        for index, draw in enumerate(draws):
            by_width[draw.count].append(index)
        found: dict[int, list[Candidate]] = {}
        for width, indexes in by_width.items():
            start = np.full((len(indexes), width), -np.inf, np.float32)
            start[:, 0] = 0
            state = self._encode([sources[index] for index in indexes])
            banned = self._banned([draws[index] for index in indexes], 1)
            tried = min(width + 1, self._vocabulary - EOS)
            steps = self._run("beam", *state, length, banned, start, tried)
            for row, index in enumerate(indexes):
                found[index] = _hypotheses(*(x[:, row] for x in steps))
        return [found[index] for index in range(len(draws))]

    def attention(self, source: Sequence[int], reply: Sequence[int]) -> Floats:
        (weights,) = self._run("attention", *self._encode([source]), _read_for([reply]))
        return np.asarray(weights[0])

    def head(self, name: str, means: Floats) -> Floats:
        return self._run(name, means)[0]

    def _means_of_distinct(self, turns: Sequence[Turn]) -> list[Floats]:
        return self._turn_means(turns)  # which shares out only those that are new

    def turn_states(self, turns: Sequence[Turn]) -> list[Floats]:
        if self._turn_states is None:
            raise ValueError("This model has no sentence encoder")
        return self._turn_states.of(turns)

    def _turn_means(self, turns: Sequence[Turn]) -> list[Floats]:
        parts = (
            turns[first : first + _TURNS_AT_ONCE] for first in range(0, len(turns), _TURNS_AT_ONCE)
        )
        found = chain.from_iterable(map(self.turn_states, parts))
        return [states.sum(0) / np.float32(len(states)) for states in found]

    def _scorer(self, sources: Rows) -> Callable[[NDArray[np.intp], Rows], Floats]:
        return partial(self._score, self._encode(sources))

    def _score(self, state: State, owners: NDArray[np.intp], replies: Rows) -> Floats:
        if len(contexts := np.flatnonzero(np.bincount(owners))) < len(state[0]):
            state, owners = [x[contexts] for x in state], contexts.searchsorted(owners)
        read, lengths = _read_for(replies), np.fromiter(map(len, replies), np.intp)
        real = np.flatnonzero(np.arange(read.shape[1]) < lengths[:, None])
        layout, target = slots_for(owners, len(contexts), 1), np.fromiter(chain(*replies), np.int64)
        return self._run("score", *state, owners, *layout, read, real, target)[0]

    def _threads(self) -> tuple[ThreadPoolExecutor, int]:
        return _pool()


def _read_for(replies: Rows) -> NDArray[np.int64]:
    """What the decoder reads in order to predict them."""
    return padded_ids([(BOS, *reply[:-1]) for reply in replies])
