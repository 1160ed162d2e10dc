"""From one chat's messages to dialogues, for both kinds of export."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from training.data.readers.source import Item, extended
from training.data.readers.threads import Turn, threads

SILENCE_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Message:
    time: float
    author: str
    text: str
    """Empty for media, which keeps its place so that its neighbours are not taken for a pair."""
    id: int | None = None
    answers: int | None = None
    topic: int | None = None


def _long_silence(messages: Sequence[Message]) -> float:
    """An hour, except among people who hardly ever write sooner than that."""
    gaps = sorted(abs(later.time - earlier.time) for earlier, later in pairwise(messages))
    return max(SILENCE_SECONDS, 2 * gaps[len(gaps) // 10] if gaps else 0)


def conversations(messages: Sequence[Message]) -> Iterator[Item]:
    silence = _long_silence(messages)
    turns: list[Turn] = []
    place_of: dict[int, tuple[int, int | None]] = {}  # by message id: its turn and its topic
    latest: dict[int | None, tuple[int, float]] = {}  # by topic: its last turn, and when
    for message in messages:
        target, topic = None, message.topic
        if message.answers is not None:
            target, topic = place_of.get(message.answers, (None, topic))
        last, then = latest.get(topic, (None, 0))
        gap = abs(message.time - then)
        parent = last if message.answers is None and gap <= silence else target
        if (
            last is not None
            and turns[last].speaker == message.author
            and gap <= SILENCE_SECONDS
            and (
                message.answers is None
                or (target is not None and target in (last, turns[last].parent))
            )
        ):
            turns[last].text = extended(turns[last].text, message.text).strip()
        else:
            if parent is not None and turns[parent].speaker == message.author:
                parent = None
            last = len(turns)
            turns.append(Turn(message.author, message.text, parent))
        latest[topic] = last, message.time
        if message.id is not None:
            place_of[message.id] = last, topic
    return threads(turns)
