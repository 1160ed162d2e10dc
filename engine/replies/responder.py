"""Turns a batch of contexts into replies: the answer book, then the model under its guards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import Checkpoint
from engine.model.config import DecodeOptions
from engine.replies.book.answer_book import AnswerBook
from engine.replies.decoding.decoder import Task, decode
from engine.replies.guards import Guard, fallback
from engine.text.blocklist import Blocklist
from engine.text.language import Language, language_of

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


@dataclass(frozen=True)
class Answer:
    text: str
    source: Literal["book", "model", "fallback"]


def _language(turns: Sequence[str]) -> Language | None:
    """The language that the user last wrote in."""
    return next(filter(None, map(language_of, turns[::-2])), None)


def _said(request: Request) -> list[str]:
    """The bot's earlier replies, the latest last."""
    return [*request.turns[-2::-2][::-1], *request.avoid]


def _since_switch(turns: Sequence[str], language: Language | None) -> Sequence[str]:
    """Turns in the language that the user has just left would pull the reply back into it."""
    others = [i for i, turn in enumerate(turns) if language_of(turn) not in (language, None)]
    return turns[others[-1] + 1 :] if language and others else turns


def bare_replies(model: LoadedModel, requests: Sequence[Request]) -> list[str]:
    """What the model says with no book and no guards."""
    tasks = [Task(request.turns, request.options, request.seed) for request in requests]
    return [text or "" for text in decode(model, tasks)]


class Responder:
    def __init__(self, blocklist: Blocklist, book: AnswerBook | None = None) -> None:
        self._blocklist, self._book = blocklist, book

    def _look_up(self, request: Request) -> Answer | None:
        found = map(self._book.answer, request.burst or request.turns[-1:]) if self._book else ()
        text = "\n\n".join(dict.fromkeys(filter(None, found)))
        return Answer(text, "book") if text else None

    def _task(self, checkpoint: Checkpoint, request: Request) -> Task:
        language = _language(request.turns)
        if language not in checkpoint.manifest.languages:
            language = None
        context = _since_switch(request.turns[-checkpoint.manifest.text.context_turns :], language)
        guard = Guard([*request.turns[-1:], *_said(request)], language, self._blocklist)
        return Task(context, request.options, request.seed, guard.accepts)

    def respond(self, model: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
        answers = [self._look_up(request) for request in requests]
        checkpoint = model.checkpoint
        tasks = {i: self._task(checkpoint, r) for i, r in enumerate(requests) if not answers[i]}
        for _ in range(2):
            for i, text in zip(tasks, decode(model, list(tasks.values())), strict=True):
                answers[i] = Answer(text.strip(), "model") if text else None
            tasks = {i: replace(t, options=_SECOND_TRY) for i, t in tasks.items() if not answers[i]}
        return [
            answer or Answer(fallback(_said(r), _language(r.turns) or "en", r.seed), "fallback")
            for answer, r in zip(answers, requests, strict=True)
        ]
