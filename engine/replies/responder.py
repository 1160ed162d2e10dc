"""Turns a batch of contexts into replies: care, then the answer book, then the guarded model."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import Checkpoint
from engine.model.config import DecodeOptions
from engine.replies import care
from engine.replies.book.answer_book import AnswerBook
from engine.replies.care_reader import care_reader
from engine.replies.choosing import Chooser, Graded, Source
from engine.replies.decoding.decoder import Task, decode, method_for
from engine.replies.guards import FALLBACKS, Guard, least_lately
from engine.replies.unsure import neutral_lines
from engine.text.blocklist import Blocklist
from engine.text.language import Language, language_of, last_language

_GOOD_ENOUGH = 0.4  # the ranker's chance that a reply is sensible
_SECOND_TRY = DecodeOptions(decode="rank", temperature=1.0)


@dataclass(frozen=True)
class Request:
    turns: Sequence[str]
    """Oldest first, alternating, and ending with the user's."""
    options: DecodeOptions = field(default_factory=DecodeOptions)
    seed: int | None = None
    burst: Sequence[str] = ()
    """The separate messages that the last turn was joined from, if there were several."""
    avoid: Sequence[str] = ()
    """Replies not to repeat, besides those among the turns."""
    own_turns: Sequence[str] = ()
    """Where several people share the turns: this person's, with the replies to them."""
    late: bool = False
    """Its answer is empty, unless the person seems to be in danger or in distress."""

    @property
    def said(self) -> list[str]:
        """The bot's earlier replies, the latest last."""
        return [*self.turns[-2::-2][::-1], *self.avoid]


@dataclass(frozen=True)
class Answer:
    text: str
    source: Source
    missed: bool = False
    """It was a question that the bot could not answer, which /missed lists."""


def _context(turns: Sequence[str], language: Language | None) -> Sequence[str]:
    """Without what would mislead the model: a language just left, or a subject of care."""
    ends = [i for i, t in enumerate(turns) if language and language_of(t) not in (language, None)]
    ends += [i for i, turn in enumerate(turns[:-1]) if care.subject_answered(turn)]
    return turns[max(ends, default=-1) + 1 :]


def bare_replies(model: LoadedModel, requests: Sequence[Request]) -> list[str]:
    """What the decoder writes, with no care, book, bank or guards."""
    # Beside a bank the decoder proposes by beam search, so that is also how it answers alone.
    usual = "beam" if model.checkpoint.bank else None
    tasks = [
        Task(r.turns, r.options.model_copy(update={"decode": r.options.decode or usual}), r.seed)
        for r in requests
    ]
    return [text or "" for text in decode(model, tasks)]


class Responder:
    def __init__(
        self, blocklist: Blocklist, book: AnswerBook | None = None, cares: bool = True
    ) -> None:
        """Only for scoring a model by itself may `cares` be false."""
        self._blocklist, self._book, self._cares = blocklist, book, cares

    def respond(self, model: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
        if self._cares:
            reader = care_reader(model.device, model.precision)
            helplines = self._book.helplines() if self._book else ()
            found = reader.concerns([r.own_turns or r.turns for r in requests], model, helplines)
            answers = [self._set_answer(r, c) for r, c in zip(requests, found, strict=True)]
        else:
            answers = [self._look_up(request) for request in requests]
        tasks = {
            i: self.task(model.checkpoint, r) for i, r in enumerate(requests) if not answers[i]
        }
        for i, answer in self._from_model(model, tasks).items():
            answers[i] = answer
        return [answer or _unsure(r) for answer, r in zip(answers, requests, strict=True)]

    def _look_up(self, request: Request) -> Answer | None:
        found = map(self._book.answer, request.burst or request.turns[-1:]) if self._book else ()
        text = "\n\n".join(dict.fromkeys(filter(None, found)))
        return Answer(text, "book") if text else None

    def _set_answer(self, request: Request, concern: care.Concern | None) -> Answer | None:
        """A line of care or the book. Short of a crisis, the operator's comes before ours."""
        if request.late and not (concern and concern.subject in ("crisis", "distress")):
            return Answer("", "unsure")
        if concern is None:
            return self._look_up(request)
        language, helpline = last_language(request.turns) or "en", None
        if concern.subject != "crisis":
            if answer := self._look_up(request):
                return answer
        elif self._book:
            if concern.is_new and (exact := self._book.exact(request.turns[-1])):
                return Answer(exact, "book")
            helpline = self._book.helpline(request.turns[-1], language)
        text = care.care_reply(concern, language, request.said, request.seed, helpline)
        return Answer(text, "care")

    def task(self, checkpoint: Checkpoint, request: Request) -> Task:
        """What the model is asked, and what the guards accept of it."""
        language = last_language(request.turns)
        if language not in checkpoint.manifest.languages:
            language = None
        context = _context(request.turns[-checkpoint.manifest.text.context_turns :], language)
        guard = Guard([*request.turns[-1:], *request.said], language, self._blocklist)
        return Task(context, request.options, request.seed, guard.accepts)

    def _from_model(self, model: LoadedModel, tasks: dict[int, Task]) -> dict[int, Answer]:
        checkpoint, answers = model.checkpoint, {}
        ranked = {
            i: task
            for i, task in tasks.items()
            if task.turns and method_for(task.options, checkpoint) == "rank"
        }
        if checkpoint.bank and ranked:
            shortlists = Chooser(model, checkpoint.bank).shortlists(list(ranked.values()))
            for i, graded in zip(ranked, shortlists, strict=True):
                if graded:
                    answers[i] = _best_or_neutral(graded[0], tasks[i])
        for again in (False, True):
            tasks = {
                i: replace(task, options=_SECOND_TRY) if again else task
                for i, task in tasks.items()
                if i not in answers
            }
            for i, text in zip(tasks, decode(model, list(tasks.values())), strict=True):
                if text:
                    answers[i] = Answer(text.strip(), "model")
        return answers


def _best_or_neutral(best: Graded, task: Task) -> Answer:
    """For a first message, the bank's own broad replies do better than these lines."""
    lines = neutral_lines(task.turns) if task.turns[1:] and best.sensible < _GOOD_ENOUGH else []
    random.Random(task.seed).shuffle(lines)
    neutral = next(filter(task.accepts, lines), None)
    return Answer(neutral, "unsure") if neutral else Answer(best.text, best.source)


def _unsure(request: Request) -> Answer:
    lines = FALLBACKS[last_language(request.turns) or "en"]
    return Answer(least_lately(lines, request.said, request.seed), "unsure")
