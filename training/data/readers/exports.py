"""Builds dialogues from an exported chat's messages, by their times and reply links."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

from training.data.dialogues import Dialogue
from training.data.readers.source import Item, extended
from training.data.readers.turns import ThreadTurn, threads

SILENCE_SECONDS = 3600
TURNS_HELD = 20_000
"""Of a chat without reply links. Its pace is judged by as many messages."""


@dataclass(slots=True)
class ExportedMessage:
    time: float
    author: str
    text: str
    """Empty for media, which keeps its place so that its neighbours are not taken for a pair."""
    id: int | None = None
    answers: int | None = None
    topic: int | None = None
    account: str | None = None
    """Tells two people of one name apart."""


def _dialogue_gap(steps: Sequence[float]) -> float:
    """The pause that ends a dialogue: an hour, or more in a chat whose pace is slower."""
    gaps = sorted(map(abs, steps))
    return max(SILENCE_SECONDS, 2 * gaps[len(gaps) // 10] if gaps else 0)


def _dialogues(turns: Sequence[ThreadTurn]) -> Iterator[Dialogue]:
    return (replace(dialogue, private=True) for dialogue in threads(turns))


def conversations(items: Iterable[ExportedMessage | Item]) -> Iterator[Item]:
    """Whatever is not a message is passed on."""
    rest = iter(items)
    sample = list(islice(rest, TURNS_HELD))
    times = (item.time for item in sample if isinstance(item, ExportedMessage))
    steps = [later - earlier for earlier, later in pairwise(times)]
    if sum(step < 0 for step in steps) > 3 * sum(step > 0 for step in steps) + 1:
        sample = [*sample, *rest][::-1]  # the newest came first
    silence = _dialogue_gap(steps)
    turns: list[ThreadTurn] = []
    people: list[str] = []
    place_of: dict[int, tuple[int, int | None]] = {}  # by message id: its turn and its topic
    latest: dict[int | None, tuple[int, float]] = {}  # by topic: its last turn, and when
    for message in chain(sample, rest):
        if not isinstance(message, ExportedMessage):
            yield message
            continue
        person, target, topic = message.account or message.author, None, message.topic
        if message.answers is not None:
            target, topic = place_of.get(message.answers, (None, topic))
        last, then = latest.get(topic, (None, 0))
        gap = abs(message.time - then)
        parent = last if message.answers is None and gap <= silence else target
        if (
            last is not None
            and people[last] == person
            and gap <= SILENCE_SECONDS
            and (
                message.answers is None
                or (target is not None and target in (last, turns[last].parent))
            )
        ):
            turns[last].text = extended(turns[last].text, message.text).strip()
        else:
            if parent is not None and people[parent] == person:
                parent = None
            if len(turns) >= TURNS_HELD and not place_of:
                yield from _dialogues(turns)
                turns, people = [replace(turns[-1], parent=None)], people[-1:]
                if parent is None:
                    turns, people = [], []
                else:
                    parent = 0
            last = len(turns)
            turns.append(ThreadTurn(message.author, message.text, parent))
            people.append(person)
        latest[topic] = last, message.time
        if message.id is not None:
            place_of[message.id] = last, topic
    yield from _dialogues(turns)
