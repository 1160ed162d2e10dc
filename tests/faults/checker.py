"""Judges a run by what was said and heard in the chats, and by nothing else."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from bots.inbound.queueing import REGROUP_SECONDS
from bots.locales import say
from tests.faults.trace import Tag, Trace, digest

UNANSWERED, TWICE, DOUBLED = "unanswered", "answered twice", "doubled in history"
DISORDER, WRONG_CHAT = "out of order", "in the wrong chat"
WRONG_HISTORY, WRONG_MODEL, STRAY = "wrong history", "wrong checkpoint", "stray text"
RESENT = "repeated without cause"
KINDS = (
    UNANSWERED,
    TWICE,
    DOUBLED,
    DISORDER,
    WRONG_CHAT,
    WRONG_HISTORY,
    WRONG_MODEL,
    STRAY,
    RESENT,
)
REPEATS = "repeated sends on Telegram"
UNLISTED = "missed on Discord: a stranger's only direct message, which no session brought"
REGROUPED = "answered after another person's later message, whose backlog was one turn"
_CLOCK_ERROR = 2  # seconds
_NOTICES = {say("en", name): name for name in ("away", "busy", "expired", "failed")}


class Said(NamedTuple):
    tag: Tag
    at: float = 0
    sessions: tuple[str, ...] | None = None
    """The Discord sessions that it was given to. None on Telegram, which keeps it for the bot."""
    author: int = 0
    stranger: bool = False
    """It is the only message of a direct chat."""


class Heard(NamedTuple):
    chat: str
    text: str
    at: float = 0


class Switch(NamedTuple):
    model: str
    asked: float
    confirmed: float


@dataclass
class Log:
    said: list[Said] = field(default_factory=list)
    heard: list[Heard] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    """The first one is the model at the start."""
    open_sessions: set[str] = field(default_factory=set)
    """The Discord sessions that lasted to the end."""


@dataclass
class Findings:
    faults: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By kind, a line on each."""
    counts: Counter = field(default_factory=Counter)
    waits: dict[Tag, float] = field(default_factory=dict)
    """Seconds until each answered message had its answer."""


def check(log, kept_exchanges, notices=("away",)):
    """`notices` are those that the run gives the bot a reason for."""
    found, said = Findings(), {message.tag: message for message in log.said}
    for chat, answers in _first_sends(log, said, notices, found).items():
        latest: dict[int, int] = {}  # by author
        for index, (heard, trace) in enumerate(answers):
            for tag in trace.answers:
                author, waited = said[tag].author, heard.at - said[tag].at
                if tag in found.waits:
                    found.faults[TWICE].append(str(tag))
                elif ahead := {who for who, number in latest.items() if number > tag.number}:
                    if author not in ahead and waited > REGROUP_SECONDS - _CLOCK_ERROR:
                        found.counts[REGROUPED] += 1
                    else:
                        found.faults[DISORDER].append(f"{tag} was answered after a later one")
                found.waits.setdefault(tag, waited)
                latest[author] = max(latest.get(author, 0), tag.number)
            if kind := _history_fault(chat, trace, answers[max(index - kept_exchanges, 0) : index]):
                found.faults[kind].append(heard.text)
            if trace.model not in _serving(log.switches, said[trace.answers[0]].at, heard.at):
                found.faults[WRONG_MODEL].append(heard.text)
    _account_for_the_rest(log, found)
    return found


def _first_sends(log, said, notices, found):
    """Each chat's answers in the order of their arrival, without the repeated sends."""
    answers, seen = defaultdict(list), set()
    for heard in log.heard:
        trace = Trace.parse(heard.text)
        if (notice := _NOTICES.get(heard.text)) in notices:
            found.counts[f"{notice} notices"] += 1
        elif not (trace and trace.answers and all(tag in said for tag in trace.answers)):
            found.faults[STRAY].append(f"{heard.chat}: {heard.text}")
        elif any(tag.chat != heard.chat for tag in trace.answers):
            found.faults[WRONG_CHAT].append(f"{heard.chat}: {heard.text}")
        elif heard.text in seen and said[trace.answers[0]].sessions is None:
            found.counts[REPEATS] += 1
        elif heard.text in seen:  # on Discord, in spite of its nonce
            found.faults[RESENT].append(heard.text)
        else:
            seen.add(heard.text)
            answers[heard.chat].append((heard, trace))
    return answers


def _history_fault(chat, trace, earlier):
    """The model must have seen just the exchanges that the people in the chat saw before."""
    if any(tag.chat != chat for tag in trace.history):
        return WRONG_CHAT
    if len(set(trace.history)) < len(trace.history):
        return DOUBLED
    expected = tuple(tag for _, answer in earlier for tag in answer.answers)
    if trace.history != expected:
        return DISORDER if sorted(trace.history) == sorted(expected) else WRONG_HISTORY
    return None if trace.replies == digest(heard.text for heard, _ in earlier) else WRONG_HISTORY


def _serving(switches, start, end):
    """The models that may have been the default at some moment between two times."""
    replaced = [*(switch.confirmed for switch in switches[1:]), math.inf]
    spans = zip(switches, replaced, strict=True)
    return {switch.model for switch, until in spans if switch.asked <= end and start <= until}


def _account_for_the_rest(log, found):
    """Discord lists no bot's direct chats, so only a session can bring a stranger's message.

    That may cost the tail of a session that has ended, but never a gap within one.
    """
    went_on = set(log.open_sessions)
    for message in reversed(log.said):
        needs_session = message.stranger and message.sessions is not None
        if message.tag in found.waits:
            if needs_session and len(message.sessions) == 1:
                went_on.update(message.sessions)
        elif needs_session and went_on.isdisjoint(message.sessions):
            found.counts[UNLISTED] += 1
        else:
            found.faults[UNANSWERED].append(str(message.tag))
