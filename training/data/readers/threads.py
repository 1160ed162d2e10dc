"""Turns a tree of replies into dialogues, in which each reply is learned once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from training.data.dialogues import Dialogue

_CONTEXT_TURNS = 4


@dataclass(slots=True)
class Turn:
    speaker: str
    text: str
    parent: int | None
    """The index of the turn that this one answers."""


def threads(turns: Sequence[Turn]) -> Iterator[Dialogue]:
    """A turn's first answer continues its dialogue; later ones branch off, with it as context."""
    first_answer: dict[int, int] = {}
    for index, turn in enumerate(turns):
        if turn.parent is not None:
            first_answer.setdefault(turn.parent, index)
    for index, turn in enumerate(turns):
        if turn.parent is not None and first_answer[turn.parent] == index:
            continue
        chain = [index]
        while len(chain) <= _CONTEXT_TURNS and (parent := turns[chain[0]].parent) is not None:
            chain.insert(0, parent)
        first_reply = max(1, len(chain) - 1)
        while chain[-1] in first_answer:
            chain.append(first_answer[chain[-1]])
        yield Dialogue(
            tuple(turns[i].text for i in chain),
            tuple(range(first_reply, len(chain))),
            tuple(turns[i].speaker for i in chain),
        )
