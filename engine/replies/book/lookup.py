"""Reads a whole turn against the book: as one question, as several, or as a follow-up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.replies.book.entry import LONGEST_QUESTION, Entry
from engine.replies.book.index import Index
from engine.replies.book.matching import best_match, exact_match
from engine.replies.book.meaning import Ask, Meaning, Meanings, unit
from engine.replies.book.wording import clauses, follow_up, is_asking, narrows, sentences
from engine.text.language import words

# Chances, chosen on the books of training/starter/data/books.
SURE, NEAR = 0.55, 0.18
_SURE_OF_A_PIECE, _NEAR_BESIDE = 0.75, 0.3
_FACT_ASKED, _FACT_STATED, _FACT_BESIDE = 0.25, 0.8, 0.9
_WHOLE_QUESTION_WORDS = 4
ABOUT_US: tuple[Ask, ...] = ("identity", "bot_name", "own_name")


class Part(NamedTuple):
    """One thing that a turn asks."""

    text: str
    ask: Ask
    entry: Entry | None = None
    """The nearest."""
    chance: float = 0

    @property
    def is_sure(self) -> bool:
        return self.chance >= SURE

    @property
    def is_near(self) -> bool:
        """Near enough to ask about. A remark has to be nearer than a question of fact."""
        return self.chance >= (NEAR if self.ask == "fact" else 2 * NEAR)

    @property
    def is_answered(self) -> bool:
        return self.is_sure or self.ask in ABOUT_US

    @property
    def subject(self) -> object:
        return self.entry.answer if self.entry and self.is_sure else self.ask


def _asks(part: Part) -> bool:
    return part.ask != "chat" or is_asking(part.text)


def _is_near(part: Part, answer: object) -> bool:
    return bool(part.entry and part.entry.answer == answer and part.chance >= NEAR)


def _stands_alone(part: Part, is_question: bool) -> bool:
    """A piece of a turn that is no question of its own may depend on the rest for its sense."""
    return is_question or part.ask in ABOUT_US or part.chance >= _SURE_OF_A_PIECE


class Lookup:
    def __init__(self, meanings: Meanings, layers: Sequence[Index]) -> None:
        self.meanings, self._layers, self.has_entries = meanings, layers, bool(layers)

    def texts(self, text: str) -> Iterator[str]:
        """What `parts` is likely to encode, so that a whole batch's can be encoded together."""
        yield text
        for sentence in self._worth_reading(sentences(text)):
            yield from (sentence, *self._worth_reading(clauses(sentence)))

    def exact(self, text: str) -> Entry | None:
        return exact_match(self._layers, text)

    def parts(self, text: str, burst: Sequence[str] = (), earlier: str = "") -> list[Part]:
        """At least one. `burst` is the messages that it joins, and `earlier` the turn before."""
        whole = self._part(text)
        if whole.chance == 1:
            return [whole]
        if self._layers and earlier and (subject := follow_up(text)):
            return [self._followed(whole, subject, earlier)]
        said = [s for t in burst or [text] for s in ([t] if self.exact(t) else sentences(t))]
        if len(said) <= 1:
            return self._sentence(whole)
        read = map(self._part, self._worth_reading(said))
        found = [part for sentence in read for part in self._sentence(sentence)]
        # "I have a dog. Where can I park?" is not about dogs, nor "Hi! Is there wifi?" a greeting.
        if any(map(_asks, found)):
            found = [p for p in found if _asks(p) or (p.chance == 1 and p.text in burst)]
        return self._chosen(whole, [p for p in found if _stands_alone(p, is_asking(p.text))])

    def _worth_reading(self, texts: list[str]) -> list[str]:
        """With no entries, only a question can matter, and encoding the rest would slow replies."""
        return texts if self._layers else list(filter(is_asking, texts))

    def _part(self, text: str, meaning: Meaning | None = None, earlier: str = "") -> Part:
        meaning = meaning or self.meanings[text]
        needed = _FACT_ASKED if is_asking(text) else _FACT_STATED
        ask: Ask = "fact" if meaning.fact >= needed else "chat"
        if meaning.ask in ABOUT_US:
            ask = meaning.ask
        if len(text) > LONGEST_QUESTION or not self._layers:
            entry = self.exact(text)
            return Part(text, ask, entry, float(bool(entry)))
        if not (match := best_match(self.meanings, self._layers, text, meaning, earlier)):
            return Part(text, ask)
        if ask in ABOUT_US and match.chance < 1:
            # The operator's own answer to such a question replaces ours, and no other may.
            is_same = self.meanings[match.entry.question].ask == ask
            return Part(text, ask, match.entry, SURE) if is_same else Part(text, ask)
        return Part(text, ask, *match)

    def _sentence(self, whole: Part) -> list[Part]:
        if whole.chance == 1 or len(cut := clauses(whole.text)) <= 1:
            return [whole]
        found = list(filter(_asks, map(self._part, self._worth_reading(cut))))
        several = sum(is_asking(part.text) for part in found) > 1
        return self._chosen(whole, [part for part in found if _stands_alone(part, several)])

    def _chosen(self, whole: Part, found: Sequence[Part]) -> list[Part]:
        """What the parts ask, if anything, and else the whole."""
        if whole.is_sure:  # it bears out a part that is near the same entry
            found = [
                part._replace(chance=whole.chance) if _is_near(part, whole.subject) else part
                for part in found
            ]
        answered = list({part.subject: part for part in found if part.is_answered}.values())
        if len(answered) == 1 and answered[0].is_sure and whole.chance > answered[0].chance:
            answered = [whole]
        if answered:
            return [*answered, *self._unanswered(found, answered)]
        if whole.is_answered:
            return [whole]
        best = max(
            [whole, *found], key=lambda part: (part.is_near, part.ask == "fact", part.chance)
        )
        return [best]

    def _unanswered(self, found: Sequence[Part], answered: Sequence[Part]) -> list[Part]:
        """A further question of fact, if the turn clearly has one."""
        return [
            part
            for part in found
            if not (part.is_answered or any(_is_near(part, each.subject) for each in answered))
            and is_asking(part.text)
            and len(words(part.text)) >= _WHOLE_QUESTION_WORDS
            and (part.chance >= _NEAR_BESIDE or self.meanings[part.text].fact >= _FACT_BESIDE)
        ][:1]

    def _followed(self, alone: Part, subject: str, earlier: str) -> Part:
        """Read with the question before it, but with more weight on what is new."""
        if alone.ask in ABOUT_US:
            return alone
        before = (sentences(earlier) or [earlier])[-1][-LONGEST_QUESTION // 2 :].rstrip("?？.。! ")
        text = f"{before} {subject}"
        joined, new = self.meanings.read([text, subject])
        (meaning,) = self.meanings.of(unit(joined.vector + 0.5 * new.vector)[None])
        read = self._part(text, meaning, before)
        repeats = read.is_sure and read.subject == self._part(before).subject
        if repeats and not (narrows(subject) or _is_near(self._part(subject), read.subject)):
            read = read._replace(chance=2 * NEAR)  # only the question before may have matched
        return max(read, alone, key=lambda part: (part.chance, part.ask == "fact"))
