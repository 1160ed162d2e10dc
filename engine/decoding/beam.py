"""Beam search over a batch of contexts."""

from collections.abc import Sequence

import torch

from engine.decoding.sampling import Candidate, next_log_p
from engine.model.seq2seq import Seq2Seq
from engine.model.state import State
from engine.text.tokenizer import BOS, EOS


def beam_search(
    model: Seq2Seq, state: State, widths: Sequence[int], length: int
) -> list[list[Candidate]]:
    """Each context's hypotheses. Its search ends once it has as many finished ones as its width."""
    device = model.device
    found: list[list[Candidate]] = [[] for _ in widths]
    beams = {owner: [Candidate((), 0.0)] for owner in range(len(widths))}
    for _ in range(length):
        live = [hypothesis for beam in beams.values() for hypothesis in beam]
        token = torch.tensor([(BOS, *h.tokens)[-1] for h in live], device=device)
        log_p, state = next_log_p(model, token, state)
        best = log_p.topk(min(max(widths) + 1, log_p.shape[1] - EOS))
        values, tokens = best.values.tolist(), best.indices.tolist()
        parents, first = [], 0
        for owner, beam in list(beams.items()):
            width, rows = widths[owner], range(first, first + len(beam))
            first = rows.stop
            options = [
                (live[row].log_p + value, row, token_id)
                for row in rows
                for value, token_id in zip(values[row][: width + 1], tokens[row], strict=False)
            ]
            options.sort(reverse=True)
            ended = [option for option in options[:width] if option[2] == EOS]
            going = [option for option in options if option[2] != EOS][:width]
            found[owner] += [Candidate((*live[row].tokens, EOS), total) for total, row, _ in ended]
            if len(found[owner]) >= width:
                del beams[owner]
            else:
                beams[owner] = [Candidate((*live[row].tokens, t), total) for total, row, t in going]
                parents += [row for _, row, _ in going]
        if not beams:
            break
        state = state.select(torch.tensor(parents, device=device))
    return [candidates or beams[owner] for owner, candidates in enumerate(found)]
