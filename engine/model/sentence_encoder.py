"""A pretrained sentence encoder (BERT; Devlin et al. 2019), and what is read from its states.

A row of ids may hold several turns, each from BOS to EOS. A turn attends only to itself, so its
states are the same in any row, and can be kept for the chat's next reply.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.model.config import CARE_LABELS, SentenceEncoderConfig
from engine.text.tokenizer import EOS, PAD
from engine.text.turns import TURN_TOKENS

RECENT_TURNS = 3
"""How many of the latest turns make a context's vector."""
_EPSILON = 1e-12


class TransformerLayer(nn.Module):
    def __init__(self, config: SentenceEncoderConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, _EPSILON)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norm = nn.LayerNorm(width, _EPSILON)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        heads = self.query_key_value(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.unbind()
        read = functional.scaled_dot_product_attention(query, key, value, visible)
        x = self.attention_norm(x + self.output(read.transpose(1, 2).flatten(2)))
        output: Tensor = self.norm(x + self.feed_forward(x))
        return output


class VectorHead(nn.Module):
    """From the mean states of some turns, [B, turns, H], the latest first, to one unit vector."""

    def __init__(self, config: SentenceEncoderConfig, turns: int) -> None:
        super().__init__()
        width = config.width
        self.latest = nn.Linear(width, config.vector, bias=False)
        self.mix = nn.Sequential(
            nn.Linear(turns * width, width), nn.GELU(), nn.Linear(width, config.vector)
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
        self.care_head = nn.Linear(config.width, len(CARE_LABELS))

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
        self.token = nn.Linear(config.width, width)
        self.context = nn.Linear(config.vector, width, bias=False)
        self.age = nn.Parameter(torch.zeros(RECENT_TURNS, width))

    def forward(self, ids: Tensor, states: Tensor, context: Tensor) -> Tensor:
        age = functional.embedding(turns_after(ids).clamp(max=RECENT_TURNS - 1), self.age)
        gist = self.context(context * context.shape[1] ** 0.5)
        adapted: Tensor = self.token(self.dropout(states)) + age + gist[:, None]
        return adapted
