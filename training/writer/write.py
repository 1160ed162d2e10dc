"""Continues a prompt, one sampled word at a time."""

from collections import defaultdict

import torch

from engine.replies.decoding.sampling import Draw, choose, sampling_table, top
from engine.text.split import join_words, split_words
from training.writer.model import CONTEXT, Writer
from training.writer.novel import BREAK, paragraphs_of

_NEAREST = 40
_RUN = 3  # a run of this many words is not continued in the same way twice
_PENALTY = 1e4  # finite, so that a word can still be chosen when all have been used


@torch.no_grad()
def next_words(
    writer: Writer, words: list[str], count: int, temperature: float, seed: int | None
) -> list[str]:
    """`count` words, each drawn from those nearest to the predicted vector."""
    draw = Draw(temperature=temperature, top_k=_NEAREST, seed=seed) if temperature else Draw()
    table = torch.from_numpy(sampling_table([draw], 1, count, count)).to(writer.vectors.device)
    text = [BREAK, *words]
    used: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position in range(count):
        scores = writer.next_scores(writer.encode(text[-CONTEXT:])[None])
        followers = used[tuple(text[-_RUN:])]
        scores[0, followers] -= _PENALTY
        chosen = int(choose(*top(scores, draw.top_k), table[:, position]))
        followers.append(chosen)
        text.append(writer.words[chosen])
    return text[-count:]


def continue_text(
    writer: Writer, prompt: str, count: int, temperature: float, seed: int | None
) -> str:
    """The prompt and its continuation, one paragraph a line."""
    words = split_words(prompt)
    words += next_words(writer, words, count, temperature, seed)
    return "\n".join(map(join_words, paragraphs_of(words)))
