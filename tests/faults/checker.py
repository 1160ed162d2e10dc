"""Judges a run by what was said and heard in the chats, and by nothing else."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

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
UNHEARD = "missed on Discord: the bot had no connection"
UNSTORED = "missed on Discord: its process ended or lost the lease before storing them"
_NOTICES = {say("en", name): name for name in ("away", "busy", "expired", "failed")}


class Said(NamedTuple):
    tag: Tag
    at: float = 0
    sessions: tuple[str, ...] | None = None
    """The Discord sessions that it was given to. None on Telegram, which keeps it for the bot."""
    connected: bool = True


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
        latest = -1
        for index, (heard, trace) in enumerate(answers):
            for tag in trace.answers:
                if tag in found.waits:
                    found.faults[TWICE].append(str(tag))
                elif tag.number < latest:
                    found.faults[DISORDER].append(f"{tag} was answered after {Tag(chat, latest)}")
                found.waits.setdefault(tag, heard.at - said[tag].at)
                latest = max(latest, tag.number)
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
    """Discord may cost the tail of a session that has ended, but never a gap within one."""
    went_on = set(log.open_sessions)
    for message in reversed(log.said):
        if message.tag in found.waits:
            if message.sessions and len(message.sessions) == 1:
                went_on.update(message.sessions)
        elif message.sessions is None or went_on.intersection(message.sessions):
            found.faults[UNANSWERED].append(str(message.tag))
        else:
            found.counts[UNSTORED if message.connected else UNHEARD] += 1
