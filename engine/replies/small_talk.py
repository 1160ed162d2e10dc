"""A checkpoint's own reply, where neither care nor the book answers."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import Checkpoint
from engine.model.config import DecodeOptions
from engine.replies.care import subject_answered
from engine.replies.choosing import Chooser, Graded, Source
from engine.replies.decoding.decoder import Task, decode, method_for
from engine.replies.guards import Guard
from engine.replies.unsure import neutral_lines
from engine.replies.voice import voice_shortlists
from engine.text.blocklist import Blocklist
from engine.text.language import Language, language_of, last_language

_GOOD_ENOUGH = 0.4  # the ranker's chance that a reply is sensible
_SECOND_TRY = DecodeOptions(decode="rank", temperature=1.0)


class Reply(NamedTuple):
    text: str
    source: Source


def _context(turns: Sequence[str], language: Language | None) -> Sequence[str]:
    """Without what would mislead the model: a language just left, or a subject of care."""
    ends = [i for i, t in enumerate(turns) if language and language_of(t) not in (language, None)]
    ends += [
        i for i, turn in enumerate(turns[:-1]) if subject_answered(turn) not in (None, "doubt")
    ]
    return turns[max(ends, default=-1) + 1 :]


def guarded(task: Task, checkpoint: Checkpoint, said: Sequence[str], blocklist: Blocklist) -> Task:
    """What the model is asked of a whole chat, and what the guards accept of it."""
    language = last_language(task.turns)
    if language not in checkpoint.manifest.languages:
        language = None
    context = _context(task.turns[-checkpoint.manifest.text.context_turns :], language)
    guard = Guard([*task.turns[-1:], *said], language, blocklist)
    return replace(task, turns=context, accepts=guard.accepts)


def _best_or_neutral(best: Graded, task: Task) -> Reply:
    """For a first message, the bank's own broad replies do better than these lines."""
    lines = neutral_lines(task.turns) if task.turns[1:] and best.sensible < _GOOD_ENOUGH else []
    random.Random(task.seed).shuffle(lines)
    neutral = next(filter(task.accepts, lines), None)
    return Reply(neutral, "unsure") if neutral else Reply(best.text, best.source)


def shortlists(model: LoadedModel, tasks: Sequence[Task]) -> list[list[Graded]]:
    """Each task's accepted candidates, the best first. A model with no bank has none."""
    if tasks and model.checkpoint.voice:
        return voice_shortlists(model, tasks)
    if tasks and (bank := model.checkpoint.bank):
        return Chooser(model, bank).shortlists(tasks)
    return [[] for _ in tasks]


def small_talk(model: LoadedModel, tasks: Sequence[Task]) -> list[Reply | None]:
    """None where the guards accept nothing."""
    checkpoint = model.checkpoint
    replies: dict[int, Reply | None] = {}
    ranked = {
        i: task
        for i, task in enumerate(tasks)
        if task.turns and method_for(task.options, checkpoint) == "rank"
    }
    for i, graded in zip(ranked, shortlists(model, list(ranked.values())), strict=True):
        # A voice has neutral lines of its own, and must not splice.
        if checkpoint.voice or (graded and tasks[i].suits):
            floor = 0 if checkpoint.voice else _GOOD_ENOUGH
            good = (Reply(each.text, each.source) for each in graded if each.sensible >= floor)
            replies[i] = next((r for r in good if (tasks[i].suits or bool)(r.text)), None)
        elif graded:
            replies[i] = _best_or_neutral(graded[0], tasks[i])
    for again in (False, True):
        left = {
            i: replace(task, options=_SECOND_TRY) if again else task
            for i, task in enumerate(tasks)
            if i not in replies
        }
        for i, text in zip(left, decode(model, list(left.values())), strict=True):
            if text:
                replies[i] = Reply(text.strip(), "model")
    return [replies.get(i) for i in range(len(tasks))]
