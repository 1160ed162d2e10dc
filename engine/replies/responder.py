"""Turns a batch of contexts into replies: care, then the answer book, then the guarded model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import Checkpoint
from engine.model.config import DecodeOptions
from engine.replies import care
from engine.replies.book.answer_book import AnswerBook
from engine.replies.book.entry import Entry
from engine.replies.care_reader import care_reader
from engine.replies.choosing import Source
from engine.replies.decoding.decoder import Task, decode
from engine.replies.guards import least_lately
from engine.replies.small_talk import guarded, small_talk
from engine.replies.unsure import lost_lines
from engine.settings import Settings
from engine.text.blocklist import Blocklist
from engine.text.language import last_language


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
    said_before: Sequence[str] = ()
    """What this person said before a long silence, oldest first. Only their name is read in it."""
    late: bool = False
    """Its answer is empty, unless the person seems to be in danger or in distress."""
    overheard: bool = False
    """Nobody asked the bot, so its answer is empty unless the operator's book is sure."""
    room: str = ""
    """Whose taught answers hold, besides those for everywhere."""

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
    as_written: bool = False
    """The operator wrote it, so its mentions may work."""
    confirms: bool = False
    """It follows a yes to "Did you mean", and so answers the person's turn before."""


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

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(Blocklist.load(settings.blocklist), AnswerBook(settings.answers))

    def set_taught(self, by_room: Mapping[str, Sequence[Entry]]) -> None:
        """Replaces all that was taught from the chat. The room "" stands for everywhere."""
        if self._book:
            self._book.set_taught(by_room)

    def respond(self, model: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
        if self._cares:
            reader = care_reader(model.device, model.precision)
            helplines = self._book.helplines() if self._book else ()
            found = reader.concerns([r.own_turns or r.turns for r in requests], model, helplines)
            answers = [self._set_answer(r, c) for r, c in zip(requests, found, strict=True)]
        else:
            answers = [self._look_up(request) for request in requests]
        open_ = [i for i, answer in enumerate(answers) if answer is None]
        tasks = [self.task(model.checkpoint, requests[i]) for i in open_]
        for i, reply in zip(open_, small_talk(model, tasks), strict=True):
            answers[i] = reply and Answer(*reply)
        return [answer or _unsure(r) for answer, r in zip(answers, requests, strict=True)]

    def task(self, checkpoint: Checkpoint, request: Request) -> Task:
        asked = Task(request.turns, request.options, request.seed)
        return guarded(asked, checkpoint, request.said, self._blocklist)

    def _look_up(self, request: Request) -> Answer | None:
        book, texts = self._book, request.burst or request.turns[-1:]
        found = [book.answer(text, request.room, request.overheard) for text in texts if book]
        text = "\n\n".join(dict.fromkeys(filter(None, found)))
        return Answer(text, "book", as_written=True) if text else None

    def _set_answer(self, request: Request, concern: care.Concern | None) -> Answer | None:
        """A line of care or the book. Short of a crisis, the operator's comes before ours."""
        if request.late and not (concern and concern.subject in ("crisis", "distress")):
            return Answer("", "unsure")
        if request.overheard and not self._look_up(request):
            return Answer("", "unsure")
        if concern is None:
            return self._look_up(request)
        language, helpline = last_language(request.turns) or "en", None
        if concern.subject != "crisis":
            if answer := self._look_up(request):
                return answer
        elif self._book:
            if concern.is_new and (exact := self._book.exact(request.turns[-1])):
                return Answer(exact, "book", as_written=True)
            helpline = self._book.helpline(request.turns[-1], language)
        text = care.care_reply(concern, language, request.said, request.seed, helpline)
        return Answer(text, "care")


def _unsure(request: Request) -> Answer:
    lines = lost_lines(request.turns)
    return Answer(least_lately(lines, request.said, request.seed), "unsure")
