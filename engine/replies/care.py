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

Subject = Literal["crisis", "grief", "distress", "bait", "doubt"]
RECALLED_TURNS = 4
"""How many of a person's turns are read, the latest included."""

_LINES = tomllib.loads(Path(__file__).with_name("care_lines.toml").read_text("utf-8"))
_CALM_TURNS: dict[Subject, int] = {"crisis": 3, "grief": 1, "distress": 1, "bait": 1, "doubt": 0}
"""The gravest first: how many new, ordinary subjects in a row show that a person has moved on."""
# Chosen on held-out lines and on the validation files of DailyDialog and LCCC.
_CRISIS, _BAIT, _SAD, _DOUBT = 0.3, 0.3, 0.4, 0.07
_NEW_SUBJECT, _NEW_AFTER_CRISIS = 0.8, 0.93
_WARY_REPLIES, _WARY_CRISIS = 10, 0.05  # for so long after a crisis, much less is enough

_I = r"(^|\bi(.?m| am|.?ve| have|.?ll)? )((just|really|so|honestly|seriously|still|been) ){0,3}"
_WILL = r"(want to|wanna|going to|gonna|will|plan to|thinking (of|about))"
_END = r"(?= ?([^\w ]|$|any ?more|tonight|today|tomorrow|soon|now|again|help|please|i\b))"
_SELF_HARM = re.compile(
    rf"{_I}{_WILL} ((kill|hang)(ing)? myself(?! laughing)|(commit )?suicide(?! squad)"
    rf"|((hurt|harm|cut)(t?ing)? myself|(end|tak)(e|ing)? (my (own )?life|it all)){_END})"
    rf"|{_I}((want to|wanna) die|(don.?t|do not) (want to|wanna) (live|be alive)){_END}"
    rf"|{_I}((feel|have) )?(suicidal|self.?harm)|^suicide\W*$|\bhow (to|do i|can i) kill myself"
    r"|(^|我|(?<![不别没])[想要])[想要又有的 ]{0,3}(自[杀殺残殘](?!式|小)|[轻輕]生|割腕)"
    r"|(不想活|(^|我)[好真的]{0,2}想 ?死|(结束|結束)(我|自己)?的?生命|(^|我)[想要][伤傷]害自己)"
    r"[了啦啊呀]?(\W|$)"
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
        if self.bait >= max(_BAIT, self.grief + self.distress):
            return "bait"
        if self.grief >= 0.6:
            return "grief"
        # What is missed must still never be cheered, so the graver signs count several times.
        sad = 5 * self.crisis + 3 * self.grief + self.distress
        if sad >= _SAD:
            return "distress"
        return "doubt" if sad + 2 * self.bait >= _DOUBT else None

    def moves_on_from(self, subject: Subject) -> bool:
        least = _NEW_AFTER_CRISIS if subject == "crisis" else _NEW_SUBJECT
        return self.new_subject >= least and self.subject() is None


class Concern(NamedTuple):
    subject: Subject | Literal["foreign"]
    is_new: bool


def _starts(subject: Subject) -> tuple[str, ...]:
    lines = _LINES[subject].values()
    return tuple(line for part in lines for line in (*part["first"], *part.get("more", ())))


_STARTS = {subject: _starts(subject) for subject in _CALM_TURNS}


def subject_answered(reply: str) -> Subject | None:
    """What one of the bot's own replies was about, if it was a line of care."""
    return next((subject for subject, lines in _STARTS.items() if reply.startswith(lines)), None)


def _lasts(subject: Subject, since: Sequence[Reading]) -> bool:
    """Whether the turns since it came up leave it open."""
    needed, calm = _CALM_TURNS[subject], [turn.moves_on_from(subject) for turn in since]
    return not any(all(calm[n : n + needed]) for n in range(len(calm) - needed + 1))


def concern(readings: Sequence[Reading], answered: Sequence[Subject | None]) -> Concern | None:
    """From a person's latest turns, and what each reply to them was about; both oldest first."""
    open_: set[Subject] = set()
    for n, reading in enumerate(readings[:-1], 1):
        if (subject := reading.subject()) and _lasts(subject, readings[n:]):
            open_.add(subject)
    # These two outlast the turns that are read; the others lapse with them.
    if answered and (last := answered[-1]) in ("crisis", "grief"):
        open_.update([last] if _lasts(last, readings[-_CALM_TURNS[last] :]) else [])
    now = readings[-1].subject(wary="crisis" in answered[-_WARY_REPLIES:])
    if now == "crisis" or (now in ("grief", "bait") and "crisis" not in open_):
        return Concern(now, now not in open_)
    gravest = next((each for each in _CALM_TURNS if each == now or each in open_), None)
    return Concern(gravest, gravest not in open_) if gravest else None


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
