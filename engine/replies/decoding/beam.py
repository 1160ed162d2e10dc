"""Beam search over a batch of contexts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.backends.graphs import Graphs
from engine.model.seq2seq import Seq2Seq
from engine.model.state import State
from engine.replies.decoding.batch import Sources, padded
from engine.replies.decoding.choice import top
from engine.replies.decoding.sampling import Candidate
from engine.text.tokenizer import BOS, EOS

Option = tuple[float, int, int]
"""A way to go on: its log-probability in all, the hypothesis's place in its beam, and a token."""


def _extend(
    model: Seq2Seq, state: State, parents: Tensor, token: Tensor, count: int
) -> tuple[State, Tensor, Tensor]:
    logits, state = model.step(token[:, None], state.with_rows(parents))
    log_p = logits.log_softmax(-1)
    log_p[:, :EOS] = -torch.inf
    return state, *top(log_p, min(count, log_p.shape[1] - EOS))


def _options(
    beam: list[Candidate], log_p: list[list[float]], tokens: list[list[int]]
) -> list[Option]:
    options = [
        (hypothesis.log_p + value, place, token)
        for place, hypothesis in enumerate(beam)
        for value, token in zip(log_p[place], tokens[place], strict=True)
    ]
    return sorted(options, reverse=True)


@torch.inference_mode()
def beam_search(
    model: Seq2Seq,
    sources: Sources,
    widths: Sequence[int],
    length: int,
    graphs: Graphs | None = None,
) -> list[list[Candidate]]:
    """Each source's hypotheses. Its search ends once it has as many finished ones as its width."""
    device, graphs = model.device, Graphs(None) if graphs is None else graphs
    source, rows_each = padded(sources, graphs.fixed_shapes).to(device), max(widths)
    state = graphs.run(Seq2Seq.encode, model, source).repeat(rows_each)
    found: list[list[Candidate]] = [[] for _ in widths]
    beams = {owner: [Candidate(())] for owner in range(len(widths))}
    owners = list(range(len(source)))  # of the contexts in the batch, each with `rows_each` rows
    feed = [(row, BOS) for row in range(len(source) * rows_each)]
    for _ in range(length):
        parents, token = torch.tensor(feed, device=device).T
        state, *best = graphs.run(_extend, model, state, parents, token, rows_each + 1)
        log_p, tokens = (part.view(len(owners), rows_each, -1).tolist() for part in best)
        feed, kept = [], []
        for context, owner in enumerate(owners):
            going: list[Option] = []
            if beam := beams.pop(owner, None):
                width, options = widths[owner], _options(beam, log_p[context], tokens[context])
                ended = [option for option in options[:width] if option[2] == EOS]
                found[owner] += [Candidate((*beam[i].tokens, EOS), p) for p, i, _ in ended]
                if len(found[owner]) < width:
                    going = [option for option in options if option[2] != EOS][:width]
                    beams[owner] = [Candidate((*beam[i].tokens, t), p) for p, i, t in going]
            if going or graphs.fixed_shapes:
                going += [(0.0, 0, EOS)] * (rows_each - len(going))
                feed += [(context * rows_each + place, t) for _, place, t in going]
                kept.append(context)
        if not beams:
            break
        if len(kept) < len(owners):
            state = state.with_contexts(torch.tensor(kept, device=device))
            owners = [owners[context] for context in kept]
    return [candidates or beams[owner] for owner, candidates in enumerate(found)]
