"""The loops of decoding, each inside one graph, so that the interpreter has no part in a step.

Each of B contexts has as many slots, N in all. Only the slots that are still being written go
through the model; `rows` tells, for each slot, which of those it is. Every loop takes `banned`,
[rows or 1, V], which is added to the scores of the first step.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.export.tracing import constant, loop
from engine.model.layers import DecoderState, RowLayout
from engine.model.sampling import choose
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import BOS, EOS


def _step(
    model: Seq2Seq, state: DecoderState, parents: Tensor, tokens: Tensor, live: Tensor
) -> tuple[Tensor, list[Tensor], RowLayout]:
    """The live slots' logits and layers, after each has read its token from its parent's row."""
    layout = RowLayout((live.cumsum(0) - 1).clamp(min=0), live.nonzero()[:, 0])
    state = state.with_rows(parents.index_select(0, layout.slots), layout)
    hidden, state = model.decode(tokens.index_select(0, layout.slots)[:, None], state)
    return model.logits(hidden.squeeze(1)), state.flat_layers(), layout


def _start(state: DecoderState, slots: Tensor) -> list[Tensor]:
    """Each slot's parent and first token; `slots` is [B, slots each]."""
    parents = (torch.zeros_like(slots) + torch.arange(slots.shape[0])[:, None]).flatten()
    return [parents, torch.zeros_like(parents) + BOS, *state.flat_layers()]


def _never_written(like: Any) -> Any:
    special = constant(like, np.array([[-np.inf] * EOS], np.float32))
    return torch.cat([special, like.new_zeros(1, like.shape[1] - EOS)], 1)


def write(
    model: Seq2Seq,
    state: DecoderState,
    length: int,
    banned: Tensor,
    wanted: Tensor,
    table: Tensor | None = None,
    widest: int = 1,
) -> list[Tensor]:
    """The tokens, [steps, N], of the slots where `wanted`, [B, slots each], is 1.

    It is greedy, unless there is a sampling `table`, [N, steps, 4]; then their log-probabilities
    come too.
    """
    never = _never_written(banned)

    def body(step: Any, bias: Any, live: Any, parents: Any, tokens: Any, *layers: Any) -> Any:
        logits, after, (rows, slots) = _step(model, state.with_flat(layers), parents, tokens, live)
        if table is None:
            kept = [(logits + bias).argmax(1)]
        else:
            log_p = logits.log_softmax(1) + bias
            settings = table.index_select(1, step).index_select(0, slots).reshape(-1, 4)
            best, options = log_p.topk(widest)
            chosen = choose(best, options, settings)
            kept = [chosen[:, 0], log_p.gather(1, chosen)[:, 0]]
        kept = [each.index_select(0, rows) for each in kept]
        live = live & (kept[0] != EOS)
        return live.any(), [never, live, rows, kept[0], *after], kept

    return loop(length, body, banned + never, wanted.flatten() > 0, *_start(state, wanted))


def beam_search(
    model: Seq2Seq, state: DecoderState, length: int, banned: Tensor, start: Tensor, tried: int
) -> list[Tensor]:
    """`start`, [B, width], is 0 for each beam's first slot and otherwise minus infinity.

    Each hypothesis is extended by its `tried` best tokens. Gives five of [steps, B, width]: the
    scores of those that ended (or minus infinity) and their parents' places; and the scores,
    parents' places and tokens of those that go on.
    """
    never, (contexts, width) = _never_written(banned), start.shape

    def body(
        step: Any, bias: Any, score: Any, found: Any, parents: Any, tokens: Any, *layers: Any
    ) -> Any:
        live = score.flatten() > -torch.inf
        logits, after, (rows, _) = _step(model, state.with_flat(layers), parents, tokens, live)
        log_p, tokens = (
            x.index_select(0, rows) for x in (logits.log_softmax(1) + bias).topk(tried)
        )
        totals = (log_p + score.reshape(-1, 1)).reshape(contexts, -1)
        tokens = tokens.reshape(contexts, -1)
        best, among = totals.topk(width)
        ended = best.masked_fill(tokens.gather(1, among) != EOS, -torch.inf)
        found = found + (ended > -torch.inf).sum(1, keepdim=True)
        going, options = totals.masked_fill(tokens == EOS, -torch.inf).topk(width)
        places, tokens = options // tried, tokens.gather(1, options)
        score = going.masked_fill(found >= width, -torch.inf)
        parents = rows.reshape(contexts, -1).gather(1, places).flatten()
        carried = [never, score, found, parents, tokens.flatten(), *after]
        return (score > -torch.inf).any(), carried, [ended, among // tried, going, places, tokens]

    zeros = torch.zeros_like(start).to(torch.int64)
    return loop(length, body, banned + never, start, zeros[:, :1], *_start(state, zeros))
