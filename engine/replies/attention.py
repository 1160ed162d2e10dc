"""Which part of its context the decoder attends to, as it reads each part of a reply."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from engine.backends.loaded import LoadedModel
from engine.text.tokenizer import BOS, EOS


class AttentionMap(NamedTuple):
    context: list[str]
    """The pieces that the model read, spaces included. An empty one begins or ends a turn."""
    reply: list[str]
    weights: list[list[float]]
    """A row for each piece of the reply, with a column for each of the context. Each sums to 1."""


def pieces_of(
    ids: Sequence[int], decode: Callable[[Sequence[int]], str]
) -> tuple[list[str], list[int]]:
    """Their texts, and where each starts. The bytes of one character make one piece."""
    texts, starts, turn, start, shown = [], [], 0, 0, ""
    for end, token in enumerate(ids, 1):
        if token in (BOS, EOS):
            turn, shown = end, ""
        text = decode(ids[turn:end]) if turn < end else ""
        if not text.endswith("\ufffd") or end == len(ids):
            texts.append(text[len(shown) :])
            starts.append(start)
            start, shown = end, text
    return texts, starts


def attention_map(model: LoadedModel, turns: Sequence[str], reply: str) -> AttentionMap | None:
    """For any reply, whoever wrote it, as far as the model's own length limit.

    None where the model has no attention or the reply is empty.
    """
    checkpoint, tokenizer = model.checkpoint, model.checkpoint.tokenizer
    target = tokenizer.encode(reply)[: checkpoint.manifest.text.reply_tokens]
    if checkpoint.manifest.model.attention == "none" or not target:
        return None
    source = checkpoint.source(turns)
    context, columns = pieces_of(source, tokenizer.decode_context)
    pieces, rows = pieces_of(target, tokenizer.decode)
    weights = model.backend.attention(source, target)
    weights = np.add.reduceat(np.add.reduceat(weights, columns, 1), rows, 0)
    return AttentionMap(context, pieces, (weights / weights.sum(1, keepdims=True)).tolist())
