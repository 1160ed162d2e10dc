"""Turns a batch of contexts into replies: care, then the answer book, then the guarded model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import Checkpoint
from engine.model.config import DecodeOptions
from engine.replies import care
from engine.replies.book.answer_book import AnswerBook
from engine.replies.book.entry import Entry
from engine.replies.book.lookup import Lookup
from engine.replies.book.meaning import Meanings, starter_meanings
from engine.replies.book.replier import Asked, BookReply, Manner, Replier
from engine.replies.care_reader import care_reader
from engine.replies.choosing import Source
from engine.replies.decoding.decoder import Task, decode
from engine.replies.guards import least_lately
from engine.replies.small_talk import guarded, small_talk
from engine.replies.unsure import lost_lines
from engine.settings import Settings
from engine.text.blocklist import Blocklist
from engine.text.language import last_language

_ROWS_PER_CHAT = 4  # about as many as are decoded or scored for it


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
        self,
        blocklist: Blocklist,
        book: AnswerBook | None = None,
        cares: bool = True,
        manner: Manner | None = None,
    ) -> None:
        """Only for scoring a model by itself may `cares` be false."""
        self._blocklist, self._book, self._cares = blocklist, book, cares
        self._manner = manner or Manner()

    @classmethod
    def of(cls, settings: Settings, waits: bool = True) -> Self:
        """Unless it `waits` for a large book to be encoded, it answers meanwhile."""
        book = AnswerBook(settings.answers, settings.home, waits)
        manner = Manner(settings.name, settings.unsure, settings.small_talk)
        return cls(Blocklist.load(settings.blocklist), book, manner=manner)

    def set_taught(self, by_room: Mapping[str, Sequence[Entry]]) -> None:
        """Replaces all that was taught from the chat. The room "" stands for everywhere."""
        if self._book:
            self._book.set_taught(by_room)

    def update_book(self, model: LoadedModel) -> None:
        """Each batch does this; an earlier call gives a large book a head start."""
        if self._book:
            self._book.update(_meanings(model))

    def respond(self, model: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
        self.update_book(model)
        # Each thread takes its chats all the way, so one's Python runs beside another's model.
        return model.backend.in_parts(partial(self._respond, model), requests, _ROWS_PER_CHAT)

    def _respond(self, model: LoadedModel, requests: Sequence[Request]) -> list[Answer]:
        concerns = self._concerns(model, requests)
        steps = zip(requests, concerns, self._repliers(model, requests), strict=True)
        answers = [self._set_answer(model, *step) for step in steps]
        open_ = [i for i, answer in enumerate(answers) if answer is None]
        tasks = {i: self.task(model.checkpoint, requests[i]) for i in open_}
        for i in (i for i in open_ if concerns[i]):
            tasks[i] = replace(tasks[i], suits=care_reader(model.device, model.precision).is_calm)
        for i, reply in zip(open_, small_talk(model, list(tasks.values())), strict=True):
            if reply is None and (concern := concerns[i]):
                answers[i] = self._care(model, requests[i], concern)
            else:
                answers[i] = self._chatted(requests[i], Answer(*reply) if reply else None)
        return [answer for answer in answers if answer]

    def task(self, checkpoint: Checkpoint, request: Request) -> Task:
        turns = [*request.turns[:-1], *map(self._manner.bare, request.turns[-1:])]
        asked = Task(turns, request.options, request.seed)
        return guarded(asked, checkpoint, request.said, self._blocklist)

    def _concerns(
        self, model: LoadedModel, requests: Sequence[Request]
    ) -> Sequence[care.Concern | None]:
        if not self._cares:
            return [None] * len(requests)
        reader = care_reader(model.device, model.precision)
        helplines = self._book.helplines() if self._book else ()
        return reader.concerns([r.own_turns or r.turns for r in requests], model, helplines)

    def _repliers(
        self, model: LoadedModel, requests: Sequence[Request]
    ) -> Sequence[Replier | None]:
        if not self._book:
            return [None] * len(requests)
        meanings = _meanings(model)
        repliers = [
            Replier(
                Lookup(meanings, self._book.layers(r.room)),
                self._manner,
                self._blocklist,
                Asked(
                    r.turns[-1] if r.turns else "", r.burst, r.own_turns or r.turns, r.said_before
                ),
            )
            for r in requests
        ]
        meanings.read([text for replier in repliers for text in replier.texts()])  # in one batch
        return repliers

    def _set_answer(
        self,
        model: LoadedModel,
        request: Request,
        concern: care.Concern | None,
        replier: Replier | None,
    ) -> Answer | None:
        """A line of care or the book. Short of a crisis, a sure answer comes before our line."""
        if request.late and not (concern and concern.subject in ("crisis", "distress")):
            return Answer("", "unsure")
        is_light = concern is None or concern.subject == "faint"
        found = replier.reply(request.overheard, greets=is_light) if replier else None
        if request.overheard and not found:
            return Answer("", "unsure")
        if concern is None or is_light:
            return _from_book(found) if found else None
        if concern.subject != "crisis" and found and found.is_sure:
            return _from_book(found)
        if concern.is_new and replier and (exact := replier.exact()):
            return _from_book(exact)
        return self._care(model, request, concern)

    def _care(self, model: LoadedModel, request: Request, concern: care.Concern) -> Answer:
        language, helpline = last_language(request.turns) or "en", None
        if self._book and concern.subject == "crisis":
            helpline = self._book.helpline(_meanings(model), request.turns[-1], language)
        message = request.turns[-1] if request.turns else ""
        text = care.care_reply(concern, language, request.said, request.seed, helpline, message)
        return Answer(text, "care", as_written=text == helpline)

    def _chatted(self, request: Request, answer: Answer | None) -> Answer:
        if answer is None:
            lines = lost_lines(request.turns)
            return Answer(least_lately(lines, request.said, request.seed), "unsure")
        named = self._manner.name_in_place_of(answer.text, request.turns)
        return Answer(named, "book") if named else answer


def _meanings(model: LoadedModel) -> Meanings:
    return starter_meanings(model.device, model.precision)


def _from_book(found: BookReply) -> Answer:
    source: Source = "book" if found.is_sure else "unsure"
    return Answer(found.text, source, found.missed, found.as_written, found.confirms)
