"""A pretrained sentence encoder (BERT; Devlin et al. 2019), and what is read from its states.

A row of ids may hold several turns, each from BOS to EOS. A turn attends only to itself, so its
states are the same in any row, and can be kept for the chat's next reply.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.model.config import CARE_LABELS, RECENT_TURNS, SentenceEncoderConfig
from engine.model.layers import Linear, pad
from engine.model.turn_cache import TurnCache
from engine.text.tokenizer import EOS, PAD
from engine.text.turns import TURN_TOKENS, Turn

_EPSILON = 1e-12
_ROWS = 16  # in one pass; more would not stay in a processor's cache


class TransformerLayer(nn.Module):
    def __init__(self, config: SentenceEncoderConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.query_key_value = Linear(width, 3 * width)
        self.output = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, _EPSILON)
        self.feed_forward = nn.Sequential(
            Linear(width, 4 * width), nn.GELU(), Linear(4 * width, width)
        )
        self.norm = nn.LayerNorm(width, _EPSILON)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        heads = self.query_key_value(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.unbind()
        read = functional.scaled_dot_product_attention(query, key, value, visible)
        read = read.transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.output(read))
        output: Tensor = self.norm(x + self.feed_forward(x))
        return output


class VectorHead(nn.Module):
    """From the mean states of some turns, [B, turns, H], the latest first, to one unit vector."""

    def __init__(self, config: SentenceEncoderConfig, turns: int) -> None:
        super().__init__()
        width, self.turns = config.width, turns
        self.latest = Linear(width, config.vector, bias=False)
        self.mix = nn.Sequential(
            Linear(turns * width, width), nn.GELU(), Linear(width, config.vector)
        )

    def forward(self, means: Tensor) -> Tensor:
        return functional.normalize(self.latest(means[:, 0]) + self.mix(means.flatten(1)), dim=1)


class SentenceEncoder(nn.Module):
    def __init__(self, config: SentenceEncoderConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.position = nn.Embedding(TURN_TOKENS, config.width)
        self.norm = nn.LayerNorm(config.width, _EPSILON)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(TransformerLayer(config) for _ in range(config.layers))
        self.context_head = VectorHead(config, RECENT_TURNS)
        self.reply_head = VectorHead(config, 1)
        self.care_head = Linear(config.width, len(CARE_LABELS))

    def forward(self, ids: Tensor) -> Tensor:
        """Each token's state, [B, S, H]."""
        turn = turns_after(ids).masked_fill(ids == PAD, -1)
        visible = turn[:, :, None] == turn[:, None]
        positions = (visible.tril().sum(2) - 1).clamp(max=TURN_TOKENS - 1)
        x: Tensor = self.dropout(self.norm(self.embedding(ids) + self.position(positions)))
        for layer in self.layers:
            x = layer(x, visible[:, None])
        return x


def turns_after(ids: Tensor) -> Tensor:
    """For each token, how many turns follow its own in the row."""
    return ((ids == EOS).flip(1).cumsum(1).flip(1) - 1).clamp(min=0)


def recent_means(ids: Tensor, states: Tensor) -> Tensor:
    """The mean state of each recent turn, [B, RECENT_TURNS, H], or zeros where there is none."""
    ages = torch.arange(RECENT_TURNS, device=ids.device)[:, None]
    members = ((turns_after(ids)[:, None] == ages) & (ids != PAD)[:, None]).to(states.dtype)
    return members @ states / members.sum(2, keepdim=True).clamp(min=1)


class StateAdapter(nn.Module):
    """Makes the encoder's states into what the decoder attends over.

    Each also gets its turn's age, and the context's vector, so that every step reads the gist.
    """

    def __init__(self, config: SentenceEncoderConfig, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.token = Linear(config.width, width)
        self.context = Linear(config.vector, width, bias=False)
        self.age = nn.Parameter(torch.zeros(RECENT_TURNS, width))

    def forward(self, ids: Tensor, states: Tensor, context: Tensor) -> Tensor:
        age = functional.embedding(turns_after(ids).clamp(max=RECENT_TURNS - 1), self.age)
        gist = self.context(context * self.context.in_features**0.5)
        adapted: Tensor = self.token(self.dropout(states)) + age + gist[:, None]
        return adapted


def pack(turns: Sequence[Turn]) -> list[list[int]]:
    """The turns' indexes, in rows of at most TURN_TOKENS tokens. Each goes where it fits best."""
    rows: list[list[int]] = []
    with_room: list[list[list[int]]] = [[] for _ in range(TURN_TOKENS + 1)]
    for index in sorted(range(len(turns)), key=lambda index: -len(turns[index])):
        # Only end marks tell turns apart, so one with none (NO_CONTEXT) takes a whole row.
        length = len(turns[index]) if turns[index][-1] == EOS else TURN_TOKENS
        room = next((n for n in range(length, TURN_TOKENS) if with_room[n]), TURN_TOKENS)
        if room == TURN_TOKENS:
            rows.append([])
        row = rows[-1] if room == TURN_TOKENS else with_room[room].pop()
        row.append(index)
        with_room[room - length].append(row)
    return rows


def encode_turns(encoder: Callable[[Tensor], Tensor], turns: Sequence[Turn]) -> list[Tensor]:
    """Each turn's states, [its length, H]. `encoder` is given ids on the host."""
    rows = pack(turns)
    states: dict[int, Tensor] = {}
    for start in range(0, len(rows), _ROWS):
        part = rows[start : start + _ROWS]
        ids = pad([[token for index in row for token in turns[index]] for row in part])
        order, encoded = list(chain(*part)), encoder(ids)
        real = encoded[(ids != PAD).to(encoded.device)]
        states.update(zip(order, torch.split(real, [len(turns[i]) for i in order]), strict=True))
    return [states[index] for index in range(len(turns))]


class TurnStates(TurnCache[Tensor]):
    def __init__(self, encoder: Callable[[Tensor], Tensor], tokens: int, seconds: float) -> None:
        @torch.no_grad()
        def encode(turns: Sequence[Turn]) -> list[Tensor]:
            return list(map(torch.clone, encode_turns(encoder, turns)))

        super().__init__(encode, tokens, seconds)

    def of_sources(self, source: Tensor) -> Tensor:
        """What the encoder would give for `source`, [B, S], with zeros at the padding."""
        joined = pad_sequence(list(map(torch.cat, self.of_rows(source.tolist()))), True)
        return functional.pad(joined, (0, 0, 0, source.shape[1] - joined.shape[1]))
