"""What else a checkpoint might have said, with the scores that it gives each."""

import math
from itertools import islice
from typing import NamedTuple

from engine.backends.loaded import LoadedModel
from engine.replies.decoding.decoder import Task, best_first, method_for
from engine.replies.small_talk import shortlists
from engine.text.tokenizer import EOS

_MOST = 6


class Scored(NamedTuple):
    text: str
    source: str
    scores: dict[str, float]
    """Each from 0 to 1."""


def shortlist(model: LoadedModel, task: Task) -> list[Scored]:
    """The best first. With the seed of a reply, these are the candidates that it was one of."""
    checkpoint, method = model.checkpoint, method_for(task.options, model.checkpoint)
    if (checkpoint.bank or checkpoint.voice) and method == "rank":
        (graded,) = shortlists(model, [task])
        return [
            Scored(each.text, each.source, {"sensible": each.sensible, "specific": each.specific})
            for each in graded[:_MOST]
        ]
    (written,) = best_first(model, "beam" if method == "greedy" else method, [task])
    texts = list(islice(dict.fromkeys(written), _MOST))
    replies = [[*checkpoint.tokenizer.encode(text), EOS] for text in texts]
    (log_p,) = model.backend.token_log_p([checkpoint.source(task.turns)], [replies])
    return [
        Scored(text.strip(), "model", {"likelihood": math.exp(tokens.mean())})
        for text, tokens in zip(texts, log_p, strict=True)
    ]
