"""Decides when a conversation needs care in place of a model's reply, and what to say then.

Free of torch, and of state: where a conversation stands is read from its own turns.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from engine.replies.guards import least_lately
from engine.replies.unsure import form_of, is_leaving
from engine.text.language import Language

Subject = Literal["crisis", "grief", "distress", "bait", "doubt"]
RECALLED_TURNS = 4
"""How many of a person's turns are read, the latest included."""

_LINES = tomllib.loads(Path(__file__).with_name("care_lines.toml").read_text("utf-8"))
_CALM_TURNS: dict[Subject, int] = {"crisis": 3, "grief": 1, "distress": 1, "bait": 1, "doubt": 0}
"""The gravest first: how many new, ordinary subjects in a row show that a person has moved on."""
# Chosen on held-out lines and on the validation files of DailyDialog and LCCC.
_CRISIS, _BAIT, _SAD, _DOUBT, _FAINT = 0.35, 0.3, 0.6, 0.3, 0.03
_NEW_SUBJECT = 0.85
_SURE_RISK, _SURE_CRISIS = 1.0, 0.6  # below these, most alarms in mid-conversation are false
_WARY_REPLIES, _WARY_CRISIS = 10, 0.05  # for so long after a crisis, much less is enough


class Reading(NamedTuple):
    """The care head's probabilities for one turn."""

    crisis: float
    grief: float
    distress: float
    bait: float
    foreign: float
    new_subject: float
    cheerful: float = 0
    """Read as a reply: that it cheers, encourages or agrees."""

    @property
    def risk(self) -> float:
        """What is missed must still never be cheered, so the graver signs count several times."""
        return 5 * self.crisis + 3 * self.grief + 2 * self.bait + self.distress

    def subject(self, wary: bool = False) -> Subject | None:
        if self.crisis >= (_WARY_CRISIS if wary else _CRISIS):
            return "crisis"
        if self.bait >= max(_BAIT, self.grief + self.distress):
            return "bait"
        if self.grief >= 0.6:
            return "grief"
        if self.risk - 2 * self.bait >= _SAD:
            return "distress"
        return "doubt" if self.risk >= _DOUBT else None

    def moves_on(self) -> bool:
        return self.new_subject >= _NEW_SUBJECT and self.subject() is None


class Concern(NamedTuple):
    subject: Subject | Literal["foreign", "faint"]
    """`faint` leaves the reply to the model, so long as it is a calm one."""
    is_new: bool


def _starts(subject: Subject) -> tuple[str, ...]:
    kinds = (lines for part in _LINES[subject].values() for lines in part.values())
    return tuple(line for lines in kinds if isinstance(lines, list) for line in lines)


_STARTS = {subject: _starts(subject) for subject in _CALM_TURNS}


def subject_answered(reply: str) -> Subject | None:
    """What one of the bot's own replies was about, if it was a line of care."""
    return next((subject for subject, lines in _STARTS.items() if reply.startswith(lines)), None)


def _lasts(needed: int, since: Sequence[Reading]) -> bool:
    """Whether the turns since a subject came up lack `needed` new ones in a row."""
    calm = [turn.moves_on() for turn in since]
    return not any(all(calm[n : n + needed]) for n in range(len(calm) - needed + 1))


def _calm_turns(
    readings: Sequence[Reading], answered: Sequence[Subject | None]
) -> dict[Subject, int]:
    """Two new subjects end a crisis that rests on a single, uncertain sign."""
    signs = [reading.crisis for reading in readings if reading.crisis >= _WARY_CRISIS]
    is_older = "crisis" in answered[: max(0, len(answered) - len(readings) + 1)]
    if len(signs) == 1 and signs[0] < _SURE_CRISIS and not is_older:
        return _CALM_TURNS | {"crisis": 2}
    return _CALM_TURNS


def concern(readings: Sequence[Reading], answered: Sequence[Subject | None]) -> Concern | None:
    """From a person's latest turns, and what each reply to them was about; both oldest first."""
    open_: set[Subject] = set()
    needed = _calm_turns(readings, answered)
    for n, reading in enumerate(readings[:-1], 1):
        if (subject := reading.subject()) and _lasts(needed[subject], readings[n:]):
            open_.add("doubt" if subject == "distress" and reading.risk < _SURE_RISK else subject)
    # These two outlast the turns that are read; the others lapse with them.
    if answered and (last := answered[-1]) in ("crisis", "grief"):
        open_.update([last] if _lasts(needed[last], readings[-needed[last] :]) else [])
    now = readings[-1].subject(wary="crisis" in answered[-_WARY_REPLIES:])
    if now == "crisis" or (now in ("grief", "bait") and "crisis" not in open_):
        return Concern(now, now not in open_)
    gravest = next((each for each in _CALM_TURNS if each == now or each in open_), None)
    if gravest:
        return Concern(gravest, gravest not in open_)
    recent = readings[-_CALM_TURNS["crisis"] :]
    if readings[-1].risk >= _FAINT or any(each.subject() for each in recent):
        return Concern("faint", True)
    return None


def _doubt_form(message: str) -> str:
    if is_leaving(message):
        return "leaving"
    return "asking" if form_of(message) in ("open", "yes_no") else "first"


def care_reply(
    found: Concern,
    language: Language,
    said: Sequence[str],
    seed: int | None,
    helpline: str | None,
    message: str = "",
) -> str:
    """`helpline` is the operator's own text, which stands in for the shipped one."""
    if found.subject == "foreign":
        return str(_LINES["foreign"]["notice"])
    if found.subject in ("doubt", "faint"):
        return least_lately(_LINES["doubt"][language][_doubt_form(message)], said, seed)
    lines = _LINES[found.subject][language]
    if found.subject == "crisis" and found.is_new:
        return helpline or str(lines["first"][0])
    choices = lines["first" if found.is_new else "more"]
    if found.subject == "crisis":
        space = " " if language == "en" or helpline else ""
        choices = [f"{line}{space}{helpline or lines['helpline']}" for line in choices]
    return least_lately(choices, said, seed)
