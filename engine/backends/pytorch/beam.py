"""Beam search over a batch of contexts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.backends.base import Rows
from engine.backends.draws import Candidate, Draw
from engine.backends.pytorch.sampling import banned_first, padded, top
from engine.backends.pytorch.steps import Steps
from engine.model.layers import DecoderState
from engine.text.tokenizer import BOS, EOS

Extension = tuple[float, int, int]
"""A total log-probability, the hypothesis's place in its beam, and a token."""


def _encode(backend: Steps, source: Tensor, states: Tensor | None) -> DecoderState:
    return backend.model.encode(source, states)


def _extend(
    backend: Steps,
    state: DecoderState,
    parents: Tensor,
    token: Tensor,
    count: int,
    banned: Tensor | None,
) -> tuple[DecoderState, Tensor, Tensor]:
    logits, state = backend.step(token[:, None], state.with_rows(parents))
    log_p = logits.log_softmax(-1)
    log_p[:, :EOS] = -torch.inf
    if banned is not None:
        log_p.masked_fill_(banned.repeat_interleave(len(log_p) // len(banned), 0), -torch.inf)
    return state, *top(log_p, min(count, log_p.shape[1] - EOS))


def _extensions(
    beam: list[Candidate], log_p: list[list[float]], tokens: list[list[int]]
) -> list[Extension]:
    options = [
        (hypothesis.log_p + value, place, token)
        for place, hypothesis in enumerate(beam)
        for value, token in zip(log_p[place], tokens[place], strict=True)
    ]
    return sorted(options, reverse=True)


@torch.inference_mode()
def beam_search(
    backend: Steps, sources: Rows, widths: Sequence[int], length: int, draws: Sequence[Draw] = ()
) -> list[list[Candidate]]:
    """Each source's hypotheses. Its search ends once it has as many finished ones as its width."""
    device, source, rows_each = backend.device, padded(sources, backend.fixed_shapes), max(widths)
    state = backend.run(_encode, backend, *backend.inputs(source)).repeat(rows_each)
    found: list[list[Candidate]] = [[] for _ in widths]
    beams = {owner: [Candidate(())] for owner in range(len(widths))}
    owners = list(range(len(source)))  # of the contexts in the batch, each with `rows_each` rows
    feed = [(row, BOS) for row in range(len(source) * rows_each)]
    banned = banned_first(draws, len(source), device)
    for _ in range(length):
        parents, token = torch.tensor(feed, device=device).T
        state, *best = backend.run(_extend, backend, state, parents, token, rows_each + 1, banned)
        banned = None
        log_p, tokens = (part.view(len(owners), rows_each, -1).tolist() for part in best)
        feed, kept = [], []
        for context, owner in enumerate(owners):
            going: list[Extension] = []
            if beam := beams.pop(owner, None):
                width, options = widths[owner], _extensions(beam, log_p[context], tokens[context])
                ended = [option for option in options[:width] if option[2] == EOS]
                found[owner] += [Candidate((*beam[i].tokens, EOS), p) for p, i, _ in ended]
                if len(found[owner]) < width:
                    going = [option for option in options if option[2] != EOS][:width]
                    beams[owner] = [Candidate((*beam[i].tokens, t), p) for p, i, t in going]
            if going or backend.fixed_shapes:
                going += [(0.0, 0, EOS)] * (rows_each - len(going))
                feed += [(context * rows_each + place, t) for _, place, t in going]
                kept.append(context)
        if not beams:
            break
        if len(kept) < len(owners):
            state = state.with_contexts(torch.tensor(kept, device=device))
            owners = [owners[context] for context in kept]
    return [candidates or beams[owner] for owner, candidates in enumerate(found)]
