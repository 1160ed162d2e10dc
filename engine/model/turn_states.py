"""Runs a sentence encoder over many turns with little padding, and keeps their states."""

import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import torch
from cachetools import TTLCache
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from engine.model.seq2seq import pad
from engine.text.tokenizer import EOS, PAD
from engine.text.turns import TURN_TOKENS, Turn

_ROWS = 16  # a pass; more would not stay in a processor's cache


def pack(turns: Sequence[Turn]) -> list[list[int]]:
    """The turns' indexes, in rows of at most TURN_TOKENS tokens. Each goes where it fits best."""
    rows: list[list[int]] = []
    with_room: list[list[list[int]]] = [[] for _ in range(TURN_TOKENS + 1)]
    for index in sorted(range(len(turns)), key=lambda index: -len(turns[index])):
        length = len(turns[index])
        room = next((n for n in range(length, TURN_TOKENS) if with_room[n]), TURN_TOKENS)
        if room == TURN_TOKENS:
            rows.append([])
        row = rows[-1] if room == TURN_TOKENS else with_room[room].pop()
        row.append(index)
        # A turn with no end mark would run on into the next.
        with_room[room - length if turns[index][-1] == EOS else 0].append(row)
    return rows


def encode_turns(encoder: Callable[[Tensor], Tensor], turns: Sequence[Turn]) -> list[Tensor]:
    """Each turn's states, [its length, H]. `encoder` is given ids on the host."""
    rows, states = pack(turns), {}
    for start in range(0, len(rows), _ROWS):
        part = rows[start : start + _ROWS]
        ids = pad([[token for index in row for token in turns[index]] for row in part])
        order, encoded = list(chain(*part)), encoder(ids)
        real = encoded[(ids != PAD).to(encoded.device)]
        states.update(zip(order, real.split([len(turns[i]) for i in order]), strict=True))
    return [states[index] for index in range(len(turns))]


def split_turns(source: Iterable[int]) -> list[Turn]:
    turns: list[list[int]] = [[]]
    for token in source:
        if token != PAD:
            turns[-1].append(token)
        if token == EOS:
            turns.append([])
    return [tuple(turn) for turn in turns if turn]


class TurnStates:
    """Encodes each turn once, while it is among the latest `tokens` and `seconds`.

    Only a turn's hash is kept with its states, and not its text. Safe to share between threads.
    """

    def __init__(self, encoder: Callable[[Tensor], Tensor], tokens: int, seconds: float) -> None:
        self._encoder, self._lock = encoder, threading.Lock()
        self._kept: TTLCache[int, Tensor] = TTLCache(tokens, seconds, getsizeof=len)

    @torch.no_grad()
    def of(self, turns: Sequence[Turn]) -> list[Tensor]:
        with self._lock:
            kept = {turn: self._kept.get(hash(turn)) for turn in turns}
        found = {turn: states for turn, states in kept.items() if states is not None}
        if new := [turn for turn in kept if turn not in found]:
            # Copied, or one kept turn would hold its whole batch in memory.
            found.update(zip(new, map(torch.clone, encode_turns(self._encoder, new)), strict=True))
            with self._lock:
                self._kept.update((hash(turn), found[turn]) for turn in new)
        return [found[turn] for turn in turns]

    def of_sources(self, source: Tensor) -> Tensor:
        """What the encoder would give for `source`, [B, S], with zeros at the padding."""
        rows = [split_turns(row) for row in source.tolist()]
        states = iter(self.of(list(chain(*rows))))
        joined = pad_sequence([torch.cat([next(states) for _ in row]) for row in rows], True)
        return torch.nn.functional.pad(joined, (0, 0, 0, source.shape[1] - joined.shape[1]))
