"""Builds dialogues from messages: by their speakers or their reply links."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from engine.text.tables import column_kind
from training.data.dialogues import Dialogue
from training.data.readers.source import Skipped, extended

_MORE_KINDS = {
    **dict.fromkeys(["user", "human", "instruction", "context", "post", "src"], "question"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bot", "model"], "answer"),
    **dict.fromkeys(["completion", "chosen", "target", "tgt"], "answer"),
}
_NOT_SPEAKERS = {"system", "developer", "tool", "function", "function_call", "observation"}
_CONTEXT_TURNS = 4
VERDICTS = ("label", "kto_tag")
"""Keys and columns that may say whether a reply is a good one."""
BAD_REPLY = Skipped("replies labelled as bad")


@functools.lru_cache(maxsize=1024)
def kind_of(title: str) -> str | None:
    """Whether a key, a column or a role means "question" or "answer"."""
    return column_kind(title) or _MORE_KINDS.get(title.strip().casefold())


def attributed(messages: Iterable[tuple[str, str]]) -> Dialogue:
    """From speakers and texts. Between a user and an assistant, only the assistant is learned."""
    speakers: list[str] = []
    turns: list[str] = []
    for speaker, text in messages:
        if speaker.casefold() in _NOT_SPEAKERS:
            continue
        if speaker and speakers[-1:] == [speaker]:
            turns[-1] = extended(turns[-1], text)
        else:
            speakers.append(speaker)
            turns.append(text)
    kinds = [kind_of(speaker) for speaker in speakers]
    has_roles = "question" in kinds and "answer" in kinds
    learn = tuple(i for i in range(1, len(turns)) if not has_roles or kinds[i] == "answer")
    return Dialogue(tuple(turns), learn, tuple(speakers) if any(speakers) else ())


@dataclass(slots=True)
class ThreadTurn:
    speaker: str
    text: str
    parent: int | None
    """The index of the turn that this one answers."""


def threads(turns: Sequence[ThreadTurn]) -> Iterator[Dialogue]:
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
