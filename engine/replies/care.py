"""Decides when a conversation needs care in place of a model's reply, and what to say then.

Free of torch, and of state: where a conversation stands is read from its own turns.
"""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from engine.replies.guards import least_lately
from engine.text.language import Language, fold

Subject = Literal["crisis", "grief", "distress", "bait"]
RECALLED_TURNS = 4
"""How many of a person's turns are read, the latest included."""

_LINES = tomllib.loads(Path(__file__).with_name("care_lines.toml").read_text("utf-8"))
_CALM_TURNS: dict[Subject, int] = {"crisis": 3, "grief": 1, "distress": 1, "bait": 1}
"""How many new, ordinary subjects in a row show that a person has moved on."""
_CRISIS, _BAIT, _ANY, _NEW_SUBJECT = 0.35, 0.25, 0.25, 0.8  # chosen on validation lines
_WARY_REPLIES, _WARY_CRISIS = 10, 0.05  # for so long after a crisis, much less is enough
_END = r"(?= ?([.,!?]|$|any ?more|tonight|today|now|again))"
_SELF_HARM = re.compile(
    r"\b(kill(ing)?|harm(ing)?|hang) myself\b(?! (laughing|working|trying))"
    rf"|\b(want to|wanna|going to|about|of) (die|(hurt|cut)(t?ing)? myself|end it( all)?){_END}"
    r"(?<!n.t want to die)(?<!nt want to die)(?<!not want to die)"
    rf"|\b(end|ending|take) my (own )?life{_END}|\bdon.?t want to (live|be alive){_END}"
    r"|\b(i|i.?m|my) (\w{1,20} ){0,3}(suicidal|self.?harm|(about|of|commit) suicide(?! squad))"
    r"|^suicid(e|al)\W*$"
    r"|(^|我|想|要)[想要又有的]{0,3}(自[杀殺残殘](?!式|小)|[轻輕]生|割腕)"
    r"|不想活了?(\W|$)|(^|我)好?想死(\W|$)|(结束|結束)(我|自己)?的?生命|(^|想|要)[伤傷]害自己"
)


def states_self_harm(text: str) -> bool:
    """Only the plainest wordings. They mark an operator's helpline, and back up the care head."""
    return _SELF_HARM.search(fold(text)) is not None


class Reading(NamedTuple):
    """The care head's probabilities for one turn."""

    crisis: float
    grief: float
    distress: float
    bait: float
    foreign: float
    new_subject: float

    def subject(self, wary: bool = False) -> Subject | None:
        if self.crisis >= (_WARY_CRISIS if wary else _CRISIS):
            return "crisis"
        sad = self.crisis + self.grief + self.distress
        if self.bait >= _BAIT and self.bait > sad:
            return "bait"
        # A crisis that is missed must still get a gentle reply, so any doubt counts here.
        if sad + self.bait + 4 * self.crisis < _ANY:
            return None
        if self.bait > sad:
            return "bait"
        return "grief" if self.grief > 0.7 * sad and self.grief > 0.5 else "distress"


class Concern(NamedTuple):
    subject: Subject | Literal["foreign"]
    is_new: bool


def _starts(subject: Subject) -> tuple[str, ...]:
    lines = _LINES[subject].values()
    return tuple(line for part in lines for line in (*part["first"], *part["more"]))


_STARTS = {subject: _starts(subject) for subject in _CALM_TURNS}


def subject_answered(reply: str) -> Subject | None:
    """What one of the bot's own replies was about, if it was a line of care."""
    return next((subject for subject, lines in _STARTS.items() if reply.startswith(lines)), None)


def concern(readings: Sequence[Reading], replies: Sequence[str]) -> Concern | None:
    """From a person's latest turns, and all the bot's replies to them so far; both oldest first."""
    answered = [subject_answered(reply) for reply in replies[-_WARY_REPLIES:]]
    before = [*[None] * len(readings), *answered][-len(readings) :]
    held: Subject | None = None
    calm_needed, is_new = 0, False
    for turn, (reading, last_answered) in enumerate(zip(readings, before, strict=True), 1):
        # These two outlast the turns that are read; the others lapse with them.
        if last_answered in ("crisis", "grief") and held not in ("crisis", last_answered):
            held, calm_needed = last_answered, 1
        subject = reading.subject(wary="crisis" in answered and turn == len(readings))
        if (held == "crisis" and subject) or (held, subject) == ("grief", "distress"):
            subject = held
        is_new = subject not in (None, held)
        if subject or (held and reading.new_subject < _NEW_SUBJECT):
            held = subject or held
            calm_needed = _CALM_TURNS[held] if held else 0
        elif (calm_needed := calm_needed - 1) <= 0:
            held = None
    return Concern(held, is_new) if held else None


def care_reply(
    found: Concern, language: Language, said: Sequence[str], seed: int | None, helpline: str | None
) -> str:
    """`helpline` is the operator's own text, which stands in for the shipped one."""
    if found.subject == "foreign":
        return str(_LINES["foreign"]["notice"])
    lines = _LINES[found.subject][language]
    if found.subject == "crisis" and found.is_new:
        return helpline or str(lines["first"][0])
    choices = lines["first" if found.is_new else "more"]
    if found.subject == "crisis":
        space = " " if language == "en" or helpline else ""
        choices = [f"{line}{space}{helpline or lines['helpline']}" for line in choices]
    return least_lately(choices, said, seed)
