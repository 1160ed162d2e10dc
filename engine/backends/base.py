"""The interface between decoding and whatever runs the model, and its reference: plain PyTorch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import TypeVar, TypeVarTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.model.layers import DecoderState, Layer, pad, row_layout
from engine.model.sentence_encoder import TurnStates
from engine.model.seq2seq import Seq2Seq, shifted
from engine.text.tokenizer import NO_CONTEXT
from engine.text.turns import Turn

T = TypeVar("T")
R = TypeVar("R")
Args = TypeVarTuple("Args")
Rows = Sequence[Sequence[int]]
"""Rows of token ids, of any lengths."""
LogP = NDArray[np.float32]
_CACHED_TOKENS, _CACHED_SECONDS = 20_000, 600
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384  # scored in one pass; a CPU's logits should fit its cache
_MOST_THREADS = 4  # more would only wait for the interpreter's lock
_FEWEST_ROWS, _MOST_ROWS, _MOST_ITEMS = 32, 512, 32  # in one part; the upper limits bound memory
_ROWS_PER_TURN = 8  # encoding a turn is at least as much work as this many rows of decoding


class Backend(ABC):
    """A subclass supplies `encode`, `decode`, `logits`, and any sentence encoder."""

    fixed_shapes = False
    """Whether callers of `run` should round their shapes up to a few sizes."""

    def __init__(self, device: torch.device, sentence_encoder: Layer | None) -> None:
        """`sentence_encoder` takes ids on the host, and may be called from several threads."""
        self.device, self._turn_states = device, None
        if sentence_encoder is not None:
            self._turn_states = TurnStates(sentence_encoder, _CACHED_TOKENS, _CACHED_SECONDS)

    @abstractmethod
    def encode(self, source: Tensor, states: Tensor | None) -> DecoderState:
        """The decoder's first state, from what `inputs` returns."""

    @abstractmethod
    def decode(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """The decoder's output, [B, T, H], after each of `tokens`, [B, T]."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor:
        """From [N, H] to [N, V], in float32."""

    def run(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Calls a function that follows the rules of `Graphs`, perhaps by replaying it."""
        return function(*args)

    def in_parts(
        self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T], rows_each: int
    ) -> list[R]:
        """`work(items)`, split as suits the device. `work` must treat each item independently."""
        return _on_threads(work, items, rows_each)

    def inputs(self, source: Tensor) -> tuple[Tensor, Tensor | None]:
        """The arguments of `encode` for `source`, [B, S] on the host."""
        states = self._turn_states.of_sources(source) if self._turn_states else None
        return source.to(self.device), states

    def step(self, token: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """The next token's logits, [B, V], after `token`, [B, 1]."""
        hidden, state = self.decode(token, state)
        return self.logits(hidden.squeeze(1)), state

    @cached_property
    def prior_state(self) -> DecoderState:
        """The decoder's first state when nothing was said."""
        return self.encode(*self.inputs(pad([NO_CONTEXT])))

    @torch.no_grad()
    def turn_means(self, turns: Sequence[Turn]) -> Tensor:
        """The sentence encoder's mean state for each turn: [N, H], float32, on the host."""
        if self._turn_states is None:
            raise ValueError("This model has no sentence encoder")
        distinct = list(dict.fromkeys(turns))
        found = self.in_parts(self._turn_states.of, distinct, _ROWS_PER_TURN)
        means = {turn: s.float().mean(0) for turn, s in zip(distinct, found, strict=True)}
        return torch.stack([means[turn] for turn in turns]).cpu() if turns else torch.zeros(0, 0)

    def token_log_p(self, sources: Rows, replies: Sequence[Rows]) -> list[list[LogP]]:
        """For each source and each of its replies, every token's log-probability.

        A reply is scored as it is given, so it should end in EOS.
        """
        items = list(zip(sources, replies, strict=True))
        return _on_threads(self._token_log_p, items, max(map(len, replies), default=0))

    @torch.inference_mode()
    def _token_log_p(self, items: Sequence[tuple[Sequence[int], Rows]]) -> list[list[LogP]]:
        state = self.encode(*self.inputs(pad([source for source, _ in items])))
        pairs = {(owner, tuple(r)) for owner, (_, replies) in enumerate(items) for r in replies}
        waiting = sorted((pair for pair in pairs if pair[1]), key=lambda p: (-len(p[1]), p))
        budget = _GPU_TOKENS if self.device.type == "cuda" else _CPU_TOKENS
        found: dict[tuple[int, tuple[int, ...]], LogP] = {}
        while waiting:
            size = max(8, budget // len(waiting[0][1]))
            batch, waiting = sorted(waiting[:size]), waiting[size:]
            owners, replies = zip(*batch, strict=True)
            found.update(zip(batch, self._score(state, np.array(owners), replies), strict=True))
        empty = np.zeros(0, np.float32)
        return [[found.get((i, tuple(r)), empty) for r in rs] for i, (_, rs) in enumerate(items)]

    def _score(self, state: DecoderState, owners: NDArray[np.intp], replies: Rows) -> list[LogP]:
        """`owners` gives each reply's row of `state`, in rising order."""
        device, (contexts, ranks) = self.device, np.unique(owners, return_inverse=True)
        state = state.with_contexts(torch.from_numpy(contexts).to(device)).with_rows(
            torch.from_numpy(owners).to(device), row_layout(ranks, len(contexts), 1, device)
        )
        target, lengths = pad(replies).to(device), [len(reply) for reply in replies]
        real = (torch.arange(target.shape[1]) < torch.tensor(lengths)[:, None]).to(device)
        logits = self.logits(self.decode(shifted(target), state)[0][real])
        log_p = torch.log_softmax(logits, 1, out=logits).gather(1, target[real][:, None])
        return np.split(log_p[:, 0].cpu().numpy(), np.cumsum(lengths[:-1], dtype=np.intp))


class TorchBackend(Backend):
    """Runs the model as it is. The other back ends are tested against this one."""

    def __init__(self, model: Seq2Seq, sentence_encoder: Layer | None = None) -> None:
        def plain(ids: Tensor) -> Tensor:
            assert model.sentence_encoder
            return model.sentence_encoder.forward(ids.to(model.device))

        super().__init__(model.device, model.sentence_encoder and (sentence_encoder or plain))
        self.model = model

    def encode(self, source: Tensor, states: Tensor | None) -> DecoderState:
        return self.model.encode(source, states)

    def decode(self, tokens: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        return self.model.decode(tokens, state)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.model.logits(hidden)


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    cores = torch.get_num_threads()
    each = math.ceil(cores / _MOST_THREADS)
    threads = cores // each
    return ThreadPoolExecutor(threads, "backend", torch.set_num_threads, (each,)), threads


def _on_threads(
    work: Callable[[Sequence[T]], list[R]], items: Sequence[T], rows_each: int
) -> list[R]:
    """Gives each thread rows of its own.

    A decoding step is hundreds of small operations. Threads that split each operation lose their
    gain in waiting for one another, and stall when another program takes a core.
    """
    (pool, threads), rows = _pool(), len(items) * rows_each
    rounds = math.ceil(max(rows / _MOST_ROWS, len(items) / _MOST_ITEMS) / threads)
    parts = min(len(items), rounds * threads, max(1, rows // _FEWEST_ROWS))
    found = list(pool.map(work, [items[first::parts] for first in range(parts)]))
    return [found[index % parts][index // parts] for index in range(len(items))]
