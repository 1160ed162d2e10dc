"""The first pass over a corpus: cleans each turn, and counts what is dropped."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from engine.errors import BackchatError
from engine.text.language import HAN
from training.data.dialogues import Dialogue
from training.data.folder import InputSummary, PrepareReport, is_published
from training.data.markup import is_encoded_twice, without_markup
from training.data.readers.attribution import is_same_person
from training.data.readers.formats import DetectedInput
from training.data.readers.source import LONGEST_TURN, BrokenRow, Skipped
from training.data.secrets.finder import SecretFinder

# What Excel makes of a line that starts with "-" or "=".
_SPREADSHEET_ERRORS = frozenset(["#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#N/A", "#ERROR!"])

# The joiners U+200C and U+200D stay: emoji and some scripts need them.
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|"  # a terminal's colours
    "[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
_HALF_PAIR = re.compile("[\ud800-\udfff]")
UNDECODABLE = "\ufffd"

_TO_LINK_END = r"(?:[!#-;=?-~]*[\w/#=&%+~-])?"
_DOMAINS = "com|org|net|edu|gov|info|io|cn|co\\.uk"
_PHONES = [
    r"\+ ?\d(?:[ ().-]{0,2}\d){7,14}",
    r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"(?:86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",
    r"\(?0[1-9](?:[ ().-]{0,2}\d){7,10}",
    r"\d{3,4}-(?!\d\d00|19\d\d|20\d\d)\d{4}",  # but not 500-1000 or 1914-1918
    r"(?!\d*(?P<digit>\d)(?P=digit){4})\d{9,18}",  # but not 1000000000 or 2333333333
]
_DATE = r"\d\d[.-]\d\d[.-](?:19|20)\d\d"
_CONTACTS = re.compile(
    r"(?P<emails>(?<![\w.+%-])[\w.+%-]+[@＠][\w-]+(?:\.[\w-]+)*\.[a-z]{2,})"
    rf"|(?P<links>(?:(?:https?|ftp|tg)://|\bwww\.|\b(?:t\.me|wa\.me|bit\.ly|youtu\.be|discord\.gg)/"
    rf"|(?<![\w.-])(?:[\w-]+\.)+(?-i:{_DOMAINS})\b(?=[/?:]\w|[^\w]|$)){_TO_LINK_END})"
    rf"|(?P<phones>(?<![\d$£€¥￥])(?<!\d[.,])(?!{_DATE})(?:{'|'.join(_PHONES)})(?!\d))",
    re.ASCII | re.IGNORECASE,
)
# Most turns fail this test, which takes a fraction of the time.
_MAYBE_CONTACT = re.compile(r"[@＠0-9:.](?:(?<=[@＠])|(?<=\.)\w|//|(?<=[0-9])[0-9 ().-]{6})")
_NAMES = {"emails": "e-mail addresses", "links": "links", "phones": "phone numbers"}

_BETWEEN_HAN = re.compile(f"[{HAN}]( ?)(?=[{HAN}])")
_BESIDE_CHINESE = r" (?:(?<=[^\x00-\x7f] )|(?=[^\x00-\x7f]))"
_BY_WORD = re.compile(_BESIDE_CHINESE)
_BY_CHARACTER = re.compile(rf"{_BESIDE_CHINESE}|(?<!\S\S) (?!\S\S)")
_CHINESE = re.compile(f"[{HAN}]")
_ENGLISH_WORD = re.compile("[A-Za-z]{2}")

LONGEST_DIALOGUE = 100
_SAMPLE = 500
_TWICE = "encoded twice"
_Fix = Callable[[str], str]


def normalise(text: str) -> str:
    """NFC, because NFKC would turn Chinese punctuation into ASCII."""
    if not text.isprintable():
        text = _HALF_PAIR.sub(UNDECODABLE, _INVISIBLE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", text).split())


def without_contacts(text: str, removed: Counter[str]) -> str:
    def remove(match: re.Match[str]) -> str:
        removed[_NAMES[str(match.lastgroup)]] += 1
        return " "

    if not _MAYBE_CONTACT.search(text):
        return text
    return " ".join(_CONTACTS.sub(remove, text).split())


def _space_remover(sample: Iterable[str]) -> Callable[[str], str] | None:
    """Removes the spaces that a segmenter put into Chinese.

    None for ordinary text: subtitles use a space as a comma, and must keep it.
    """
    gaps = [space for text in sample for space in _BETWEEN_HAN.findall(text)]
    spaced = gaps.count(" ") / max(1, len(gaps))
    if spaced < 0.35:
        return None
    pattern = _BY_CHARACTER if spaced > 0.95 else _BY_WORD

    def join(text: str) -> str:
        english = not _CHINESE.search(text) and _ENGLISH_WORD.search(text)
        return text if english else pattern.sub("", " ".join(text.split()))

    return join


@dataclass(frozen=True)
class PrepareOptions:
    format: str | None = None
    encoding: str | None = None
    speaker: str | None = None
    keep_contacts: bool = False
    reply_cap: int | None = None
    held_share: float | None = None
    """The size of each held-out split, in place of 5% up to 2,000 pairs."""
    keep_secrets: bool = False


def _cut(dialogue: Dialogue) -> Iterator[Dialogue]:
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


def without_secrets(dialogues: Iterable[Dialogue], found: Counter[str]) -> Iterator[Dialogue]:
    """For dialogues that are otherwise clean. Counts the turns that it takes out, by kind."""
    finder = SecretFinder()
    for dialogue in dialogues:
        if secrets := finder.find_in(dialogue):
            found.update(secrets.values())
            turns = tuple("" if i in secrets else turn for i, turn in enumerate(dialogue.turns))
            yield from (piece for piece in _cut(replace(dialogue, turns=turns)) if piece.learn)
        else:
            yield dialogue


class Cleaner:
    def __init__(self, options: PrepareOptions, report: PrepareReport) -> None:
        self._options, self._report = options, report
        self._finder = SecretFinder()
        self.speakers: Counter[str] = Counter()
        """Each speaker's number of replies, counted when only one speaker is wanted."""

    def dialogues(self, reading: DetectedInput) -> Iterator[Dialogue]:
        report, sources = self._report, reading.sources
        read, dropped, marked = report.read, report.dropped.copy(), reading.is_export
        published = reading.is_published or all(is_published(s.file) for s in sources)
        report.private |= not published
        items = reading.format.read(*sources)
        sample = list(islice(items, _SAMPLE))
        join = _space_remover(
            turn for item in sample if isinstance(item, Dialogue) for turn in item.turns
        )
        # In an export, a tag is something that a person typed.
        web = None if marked else partial(without_markup, removed=report.removed)
        fixes = [fix for fix in (reading.format.strip_markup, web, join) if fix]
        for item in chain(sample, items):
            if isinstance(item, BrokenRow):
                report.add_broken(item)
            elif isinstance(item, Skipped):
                report.skipped[item.what] += 1
            else:
                item = replace(item, private=True) if marked else item
                if reading.format.name == "novel" and (wanted := self._options.speaker):
                    people = (wanted if is_same_person(n, wanted) else n for n in item.speakers)
                    item = replace(item, speakers=tuple(people))
                report.has_export |= item.private
                yield from (piece for piece in _cut(self._cleaned(item, fixes)) if piece.learn)
        dropped, read = report.dropped - dropped, report.read - read
        if 2 * dropped[_TWICE] > read:
            raise BackchatError(
                f"{sources[0]} was encoded twice: UTF-8 text was opened in another encoding and "
                "saved again; use the original file, or export it again as UTF-8"
            )
        if dropped["undecodable"]:
            self._locate_undecodable(reading)
        names = [source.file.name for source in sources]
        report.inputs.append(
            InputSummary(names, reading.format.name, sources[0].encoding, read, published)
        )

    def _locate_undecodable(self, reading: DetectedInput) -> None:
        for source in reading.sources:
            problem = f"a character is damaged, or is not {source.encoding} (see --encoding)"
            for line in source.lines_holding(UNDECODABLE):
                self._report.add_broken(source.broken(line, problem))

    def _turn(self, text: str, fixes: Sequence[_Fix]) -> tuple[str, str | None]:
        """The cleaned text, or none and the reason."""
        if len(text) > LONGEST_TURN:
            return "", "too long"
        if is_encoded_twice(text):
            return "", _TWICE
        for fix in fixes:
            text = fix(text)
        text = normalise(text)
        if UNDECODABLE in text:
            return "", "undecodable"
        if text in _SPREADSHEET_ERRORS:
            return "", "spreadsheet error"
        return text, None

    def _turns(self, dialogue: Dialogue, fixes: Sequence[_Fix]) -> Iterator[tuple[str, str | None]]:
        """Secrets are sought first, or part of a card number could go as a phone number."""
        cleaned = [self._turn(text, fixes) for text in dialogue.turns]
        secrets = {}
        if not self._options.keep_secrets:
            # A turn that is dropped anyway may still ask for a secret.
            texts = (text or raw for (text, _), raw in zip(cleaned, dialogue.turns, strict=True))
            secrets = self._finder.find_in(replace(dialogue, turns=tuple(texts)))
            self._report.secrets.update(secrets.values())
        for index, (text, reason) in enumerate(cleaned):
            if index in secrets:
                text, reason = "", "secret"
            elif not self._options.keep_contacts:
                text = without_contacts(text, self._report.removed)
            yield text, None if text else reason or "empty after cleaning"

    def _cleaned(self, dialogue: Dialogue, fixes: Sequence[_Fix]) -> Dialogue:
        report, raw = self._report, dialogue.turns
        cleaned = list(self._turns(dialogue, fixes))
        if len(raw) < 2:
            report.skipped["turns that stand alone"] += len(raw)
            return Dialogue((), ())
        turns, reasons = zip(*cleaned, strict=True)
        learn = dialogue.learn
        if any(reasons):
            learn = tuple(i for i in learn if raw[i - 1].strip() and raw[i].strip())
            report.skipped["empty turns"] += sum(not text.strip() for text in raw)
            report.dropped.update(why for i in learn if (why := reasons[i] or reasons[i - 1]))
        report.read += len(learn)
        learn = tuple(i for i in learn if turns[i - 1] and turns[i])
        if speaker := self._options.speaker:
            self.speakers.update(dialogue.speakers[i] for i in learn if dialogue.speakers)
            theirs = replace(dialogue, learn=learn).spoken_by(speaker).learn
            report.dropped["another speaker"] += len(learn) - len(theirs)
            learn = theirs
        names = {name: self._name(name) for name in set(dialogue.speakers)}
        return Dialogue(turns, learn, tuple(names[n] for n in dialogue.speakers), dialogue.private)

    def _name(self, speaker: str) -> str:
        """WhatsApp names a stranger by their phone number."""
        name = normalise(speaker[:LONGEST_TURN])
        return name if self._options.keep_contacts else without_contacts(name, Counter())
