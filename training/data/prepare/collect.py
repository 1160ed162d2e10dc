"""The first pass: reads every input, cleans its turns and counts what that costs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from engine.errors import BackchatError
from training.data.dialogues import Dialogue
from training.data.prepare.clean import (
    SPREADSHEET_ERRORS,
    UNDECODABLE,
    normalise,
    without_contacts,
)
from training.data.prepare.folder import is_marked_private
from training.data.prepare.report import Input, Report
from training.data.readers.formats import Reading
from training.data.readers.source import LONGEST_TURN, Broken, Skipped
from training.data.readers.spacing import joiner

LONGEST_DIALOGUE = 100
_SAMPLE = 500
_Mend = Callable[[str], str]


@dataclass(frozen=True)
class Options:
    format: str | None = None
    encoding: str | None = None
    speaker: str | None = None
    keep_contacts: bool = False
    reply_cap: int | None = None
    held_share: float | None = None
    """The size of each held-out split, in place of 5% up to 2,000 pairs."""


def _pieces(dialogue: Dialogue) -> Iterator[Dialogue]:
    """Cut at each empty turn, so that its neighbours never meet, and into bounded lengths."""
    turns, start = dialogue.turns, 0
    if all(turns) and len(turns) <= LONGEST_DIALOGUE:
        yield dialogue
        return
    for index, turn in enumerate(turns):
        if not turn:
            yield dialogue.part(start, index)
            start = index + 1
        elif index - start == LONGEST_DIALOGUE:
            yield dialogue.part(start, index)
            start = index - 1  # the reply at the cut keeps its prompt
    yield dialogue.part(start, len(turns))


class Collector:
    def __init__(self, options: Options, report: Report) -> None:
        self._options, self._report = options, report
        self.speakers: Counter[str] = Counter()
        """Who was heard, when only one speaker is wanted."""

    def dialogues(self, reading: Reading) -> Iterator[Dialogue]:
        try:
            yield from self._dialogues(reading)
        except MemoryError:
            raise BackchatError(
                f"{reading.sources[0]} needs more memory than there is; split it into smaller files"
            ) from None

    def _dialogues(self, reading: Reading) -> Iterator[Dialogue]:
        report, sources = self._report, reading.sources
        read, undecodable = report.read, report.dropped["undecodable"]
        marked = reading.is_export or any(map(is_marked_private, sources))
        items = reading.format.read(*sources)
        sample = list(islice(items, _SAMPLE))
        join = joiner(turn for item in sample if isinstance(item, Dialogue) for turn in item.turns)
        mends = [mend for mend in (reading.format.tidy, join) if mend]
        for item in chain(sample, items):
            if isinstance(item, Broken):
                report.add_broken(item)
            elif isinstance(item, Skipped):
                report.skipped[item.what] += 1
            else:
                item = replace(item, private=True) if marked else item
                report.private |= item.private
                yield from (piece for piece in _pieces(self._cleaned(item, mends)) if piece.learn)
        if report.dropped["undecodable"] > undecodable:
            self._locate_undecodable(reading)
        names = [source.file.name for source in sources]
        report.inputs.append(
            Input(names, reading.format.name, sources[0].encoding, report.read - read)
        )

    def _locate_undecodable(self, reading: Reading) -> None:
        for source in reading.sources:
            problem = f"a character is damaged, or is not {source.encoding} (see --encoding)"
            for line in source.lines_holding(UNDECODABLE):
                self._report.add_broken(source.broken(line, problem))

    def _turn(self, text: str, mends: Sequence[_Mend]) -> tuple[str, str | None]:
        """The cleaned text, or none and the reason."""
        if len(text) > LONGEST_TURN:
            return "", "too long"
        for mend in mends:
            text = mend(text)
        text = normalise(text)
        if UNDECODABLE in text:
            return "", "undecodable"
        if text in SPREADSHEET_ERRORS:
            return "", "spreadsheet error"
        if not self._options.keep_contacts:
            text = without_contacts(text, self._report.removed)
        return text, None if text else "empty after cleaning"

    def _cleaned(self, dialogue: Dialogue, mends: Sequence[_Mend]) -> Dialogue:
        report, raw = self._report, dialogue.turns
        if len(raw) < 2:
            report.skipped["turns that stand alone"] += len(raw)
            return Dialogue((), ())
        turns, faults = zip(*[self._turn(text, mends) for text in raw], strict=True)
        learn = dialogue.learn
        if any(faults):
            learn = tuple(i for i in learn if raw[i - 1].strip() and raw[i].strip())
            report.skipped["empty turns"] += sum(not text.strip() for text in raw)
            report.dropped.update(fault for i in learn if (fault := faults[i] or faults[i - 1]))
        report.read += len(learn)
        learn = tuple(i for i in learn if turns[i - 1] and turns[i])
        if speaker := self._options.speaker:
            self.speakers.update(dialogue.speakers[i] for i in learn if dialogue.speakers)
            theirs = replace(dialogue, learn=learn).spoken_by(speaker).learn
            report.dropped["another speaker"] += len(learn) - len(theirs)
            learn = theirs
        return Dialogue(turns, learn, tuple(map(self._name, dialogue.speakers)), dialogue.private)

    def _name(self, speaker: str) -> str:
        """WhatsApp names a stranger by their phone number."""
        name = normalise(speaker[:LONGEST_TURN])
        return name if self._options.keep_contacts else without_contacts(name, Counter())
