"""The graphs that are made of a model: one for each thing that a back end is asked to do."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.export import decoding
from engine.export.graph import Graph
from engine.export.tracing import Value, loop, trace
from engine.export.weighted import int8_product
from engine.model.layers import DecoderState, Linear, Recurrent, RowLayout
from engine.model.sentence_encoder import VectorHead
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import BOS, EOS

Program = tuple[Any, ...]
"""A function, and an example of each of its arguments."""


def _bounds(model: Seq2Seq) -> dict[Tensor, float | None]:
    bounds = {model.output_weight: model.core.output_bound}
    for layer in model.modules():
        if isinstance(layer, Linear):
            bounds[layer.weight] = layer.bound
        elif isinstance(layer, Recurrent):
            bounds.update(zip(layer.rnn.parameters(), layer.bounds, strict=False))
    return bounds


def _in_steps(
    read: Callable[[Tensor, DecoderState], tuple[Tensor, DecoderState]],
    state: DecoderState,
    tokens: Tensor,
) -> list[Tensor]:
    """What `read` gives for `tokens`, [B, T], when it is handed one at a time."""

    def body(step: Any, *layers: Any) -> Any:
        output, after = read(tokens.index_select(1, step).reshape(-1, 1), state.with_flat(layers))
        return None, after.flat_layers(), [output.squeeze(1)]

    return [loop(tokens.shape[1], body, *state.flat_layers())[0].transpose(0, 1)]


def _score(
    model: Seq2Seq,
    state: DecoderState,
    owners: Tensor,
    rows: Tensor,
    slots: Tensor,
    tokens: Tensor,
    real: Tensor,
    target: Tensor,
) -> list[Tensor]:
    """The log-probability of each `target`, which follows the token at that place of `real`."""
    state = state.with_rows(owners, RowLayout(rows, slots))
    if model.config.attention == "bahdanau":
        (hidden,) = _in_steps(model.decode, state, tokens)
    else:
        hidden, _ = model.decode(tokens, state)
    logits = model.logits(hidden.flatten(0, 1).index_select(0, real))
    return [logits.log_softmax(1).gather(1, target[:, None])[:, 0]]


def _programs(model: Seq2Seq) -> Iterator[tuple[str, Program]]:
    ids = torch.tensor([[BOS, EOS, EOS]] * 2)
    inputs = [ids]
    if encoder := model.sentence_encoder:
        inputs.append(encoder(ids))
        yield "turns", (lambda ids: [encoder(ids)], ids)
    yield "encode", (lambda *given: model.encode(*given).flat(), *inputs)
    first, pair = model.encode(*inputs), torch.arange(2)
    flat, banned = first.flat(), torch.zeros(1, len(model.output_bias))

    def from_state(function: Callable[..., Sequence[Any]], *examples: Any) -> Program:
        def run(*given: Any) -> Sequence[Any]:
            return function(first.with_flat(given[: len(flat)]), *given[len(flat) :])

        return run, *flat, *examples

    write = partial(decoding.write, model), 1, banned, torch.ones(2, 2, dtype=torch.int64)
    yield "greedy", from_state(*write)
    yield "sample", from_state(*write, torch.ones(4, 1, 4) / 2, 1)
    yield "beam", from_state(partial(decoding.beam_search, model), 1, banned, torch.zeros(2, 2), 2)
    yield "score", from_state(partial(_score, model), pair, pair, pair, ids, pair, pair)
    if first.memories:
        yield "attention", from_state(partial(_in_steps, model.alignment), ids)


def _heads(model: Seq2Seq) -> Iterator[tuple[str, Program]]:
    if encoder := model.sentence_encoder:
        for name, head in encoder.named_children():
            if name.endswith("_head"):
                turns = [head.turns] if isinstance(head, VectorHead) else []
                means = torch.ones(2, *turns, encoder.config.width)
                yield name, (lambda means, head=head: [head(means)], means)


def _largest_product(x: Any) -> list[Value]:
    """From [1, 64] ones. Without VNNI, x86 sums pairs of products in 16 bits, and gets less."""
    matrix, scale = np.full((64, 16), 127, np.int8), np.full(16, 1 / 127 / 64, np.float32)
    return [Value(x.graph, int8_product(x.graph, x, 1, matrix, scale), x.example)]


@torch.no_grad()
def export(model: Seq2Seq) -> dict[str, tuple[bytes, list[str]]]:
    """Each graph, with the names of the weights that it needs.

    Raises NotImplementedError if the model uses an operation that has no ONNX form here.
    """
    model = copy.deepcopy(model).float().cpu().eval()
    parameters: dict[Tensor, str] = {x: name for name, x in model.named_parameters()}
    bounds = _bounds(model)
    programs = {
        f"{precision}/{name}": program
        for name, program in _programs(model)
        for precision in ("int8", "float32")
    }
    programs |= {f"float32/{name}": program for name, program in _heads(model)}
    programs["int8/overflow"] = _largest_product, torch.ones(1, 64)
    graphs = {}
    for name, program in programs.items():
        graph = Graph(parameters, bounds, name.startswith("int8"))
        graphs[name] = trace(graph, *program), graph.weights
    return graphs
