"""Builds the starter's bank from its conversations and groups."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, get_args

import numpy as np

from engine.backends.loaded import LoadedModel
from engine.checkpoints.bank import Bank, Kind, Section
from engine.replies.choosing import context_vectors, reply_vectors
from engine.replies.guards import Guard
from engine.replies.search import terms
from engine.text.blocklist import Blocklist
from engine.text.language import Language
from training.starter.talk import Talk

_CHUNK = 512
_ASSUMED_RARITY = 0.4  # a commoner term is no detail of a conversation


class ReplySet(NamedTuple):
    kind: Kind
    contexts: Sequence[Sequence[str]]
    replies: Sequence[str]
    before: Sequence[str] = ()
    """All that was said before the reply, if it was written for one conversation."""


def reply_sets(talk: Talk, language: Language) -> Iterator[ReplySet]:
    for group in talk.groups:
        if group.language == language and group.replies:
            kind = Kind.BROAD if group.file == "broad" else Kind.GROUP
            contexts: list[tuple[str, ...]] = [(message,) for message in group.messages]
            if prompts := group.prompts:
                kind = Kind.FOLLOW_UP
                contexts = [(prompts[n % len(prompts)], *c) for n, c in enumerate(contexts)]
            yield ReplySet(kind, contexts, group.replies)
    for move in talk.moves:
        if move.language == language:
            yield ReplySet(Kind.MOVE, move.contexts, move.replies)
    for spoken, file, turns in talk.conversations:
        # The later replies of `subjects` suit little but their own conversation, and take room.
        for i in range(1, 2 if file == "subjects" else len(turns), 2) if spoken == language else ():
            yield ReplySet(
                Kind.LATER if i > 1 else Kind.OPENING, [turns[:i]], [turns[i]], turns[:i]
            )


def _rarity(texts: Sequence[str]) -> dict[str, float]:
    """Inverse document frequency, scaled so that a term that is seen once has 1."""
    counts, scale = Counter(term for text in texts for term in terms(text)), math.log(len(texts))
    return {term: round(1 - math.log(n) / scale, 2) for term, n in sorted(counts.items()) if n > 2}


def _section(model: LoadedModel, sets: list[ReplySet]) -> Section:
    contexts = [context for each in sets for context in each.contexts]
    replies = [reply for each in sets for reply in each.replies]
    messages = [context[-1] for context in contexts]
    rarity = _rarity(messages + replies)

    def borrowed(each: ReplySet) -> str:
        shared = terms(each.replies[0]) & terms(" ".join(each.before))
        return " ".join(sorted(t for t in shared if rarity.get(t, 1) >= _ASSUMED_RARITY))

    vectors = [
        context_vectors(model, contexts[start : start + _CHUNK])[:, 0]
        for start in range(0, len(contexts), _CHUNK)
    ]
    measured = [
        reply_vectors(model, replies[start : start + _CHUNK])
        for start in range(0, len(replies), _CHUNK)
    ]
    return Section(
        kinds=np.array([each.kind for each in sets], np.int32),
        context_starts=np.array([0, *accumulate(len(each.contexts) for each in sets)], np.int32),
        reply_starts=np.array([0, *accumulate(len(each.replies) for each in sets)], np.int32),
        borrowed=list(map(borrowed, sets)),
        context_vectors=np.concatenate(vectors),
        messages=messages,
        reply_vectors=np.concatenate([vector for vector, _ in measured]),
        replies=replies,
        log_priors=np.concatenate([prior for _, prior in measured]),
        rarity=rarity,
    )


def build_bank(model: LoadedModel, talk: Talk) -> Bank:
    """As it will be once it is stored, and with no ranker yet."""
    sections, blocklist = {}, Blocklist.load()
    for language in get_args(Language):
        accepts = Guard([], language, blocklist).accepts
        sets = (
            s._replace(replies=[*filter(accepts, s.replies)]) for s in reply_sets(talk, language)
        )
        sections[language] = _section(model, [each for each in sets if each.replies])
    return Bank.parse(Bank(sections, {}).serialize())
