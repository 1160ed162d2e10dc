"""The dialogues that the starter's decoder learns."""

import random

from training.data.corpus import Corpus
from training.data.dialogues import Dialogue
from training.starter.talk import Talk, is_held_out

_EARLIER_SUBJECT = 0.15
_REPLIES_EACH = 2
"""Of its group's replies, a message is paired with this many."""


def decoder_corpus(talk: Talk) -> Corpus:
    rng = random.Random(0)
    parts: tuple[list[Dialogue], list[Dialogue]] = [], []
    for language in ("en", "zh"):
        conversations = [c.turns for c in talk.conversations if c.language == language]
        # Few enough that a frozen encoder's states of them stay cached.
        earlier = [turns[:2] for turns in rng.choices(conversations, k=2000)]
        for turns in conversations:
            replies = tuple(range(1, len(turns), 2))
            parts[is_held_out(turns[0], 40)].append(Dialogue(turns, replies))
        for group in (group for group in talk.groups if group.language == language):
            for message in group.messages:
                for reply in rng.sample(group.replies, min(_REPLIES_EACH, len(group.replies))):
                    before: tuple[str, ...] = ()
                    if group.prompts:
                        before = rng.choice(earlier)[0], rng.choice(group.prompts)
                    elif group.opens_subject(message) and rng.random() < _EARLIER_SUBJECT:
                        before = rng.choice(earlier)
                    turns = (*before, message, reply)
                    parts[is_held_out(message, 60)].append(Dialogue(turns, (len(turns) - 1,)))
    for move in talk.moves:
        for turns in move.contexts:
            for reply in rng.sample(move.replies, min(_REPLIES_EACH, len(move.replies))):
                parts[is_held_out(turns[0], 20)].append(Dialogue((*turns, reply), (len(turns),)))
    return Corpus(*parts, sources=["talk (model-written)"])
