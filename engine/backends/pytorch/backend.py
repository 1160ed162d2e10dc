"""Runs the model as it is. The other back ends are tested against this one."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray

from engine.backends.base import THREAD_NAME, Backend, Floats, Rows
from engine.backends.draws import Candidate, Draw
from engine.backends.pytorch.beam import beam_search
from engine.backends.pytorch.sampling import sample
from engine.backends.pytorch.steps import Steps
from engine.model.layers import DecoderState, pad, row_layout
from engine.model.seq2seq import shifted
from engine.text.turns import Turn

_MOST_THREADS = 4  # more would only wait for the interpreter's lock


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    cores = torch.get_num_threads()
    each = math.ceil(cores / _MOST_THREADS)
    threads = cores // each
    return ThreadPoolExecutor(threads, THREAD_NAME, torch.set_num_threads, (each,)), threads


class TorchBackend(Steps, Backend):
    def sample(
        self, sources: Rows, draws: Sequence[Draw], length: int, scored: bool = False
    ) -> list[list[Candidate]]:
        return sample(self, sources, draws, length, scored)

    def beam_search(
        self, sources: Rows, draws: Sequence[Draw], length: int
    ) -> list[list[Candidate]]:
        return beam_search(self, sources, [draw.count for draw in draws], length, draws)

    @torch.inference_mode()
    def attention(self, source: Sequence[int], reply: Sequence[int]) -> Floats:
        state = self.model.encode(*self.inputs(pad([source])))
        weights, _ = self.model.alignment(shifted(pad([reply]).to(self.device)), state)
        return _on_host(weights[0])

    @torch.inference_mode()
    def head(self, name: str, means: Floats) -> Floats:
        head = self.model.get_submodule(f"sentence_encoder.{name}")
        return _on_host(head(torch.tensor(means).to(self.model.output_bias)))

    def _states(self, turns: Sequence[Turn]) -> list[torch.Tensor]:
        if self._turn_states is None:
            raise ValueError("This model has no sentence encoder")
        return self._turn_states.of(turns)

    def turn_states(self, turns: Sequence[Turn]) -> list[Floats]:
        return self.in_parts(lambda part: list(map(_on_host, self._states(part))), turns, 1)

    def _turn_means(self, turns: Sequence[Turn]) -> list[Floats]:
        return list(_on_host(torch.stack([s.float().mean(0) for s in self._states(turns)])))

    @torch.inference_mode()
    def _scorer(self, sources: Rows) -> Callable[[NDArray[np.intp], Rows], Floats]:
        return partial(self._score, self.model.encode(*self.inputs(pad(sources))))

    @torch.inference_mode()
    def _score(self, state: DecoderState, owners: NDArray[np.intp], replies: Rows) -> Floats:
        device, (contexts, ranks) = self.device, np.unique(owners, return_inverse=True)
        state = state.with_contexts(torch.from_numpy(contexts).to(device)).with_rows(
            torch.from_numpy(owners).to(device), row_layout(ranks, len(contexts), 1, device)
        )
        target, lengths = pad(replies).to(device), [len(reply) for reply in replies]
        real = (torch.arange(target.shape[1]) < torch.tensor(lengths)[:, None]).to(device)
        logits = self.model.logits(self.model.read(state, target)[real])
        log_p = torch.log_softmax(logits, 1, out=logits).gather(1, target[real][:, None])
        return _on_host(log_p[:, 0])

    def _threads(self) -> tuple[ThreadPoolExecutor, int]:
        return _pool()


def _on_host(x: torch.Tensor) -> Floats:
    array: Floats = x.float().cpu().numpy()
    return array
