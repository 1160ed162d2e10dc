"""Novels, in which quoted speeches that follow each other closely make a dialogue."""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, pairwise, takewhile
from pathlib import Path

from engine.text.language import HAN
from training.data.dialogues import Dialogue
from training.data.readers.attribution import Cast
from training.data.readers.plain import label_of
from training.data.readers.source import Item, Source, extended, opened

_GUTENBERG = re.compile(r"\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG", re.IGNORECASE)
_FOOTER = re.compile(r"\W*End of (?:the |this )?Project Gutenberg", re.IGNORECASE)
_WIDE = f"[{HAN}\u3000-\u303f\uff00-\uffef]"
_WRAP_IN_CHINESE = re.compile(f"(?<={_WIDE})\n|\n(?={_WIDE})")
_SENTENCE_ENDS = tuple(".?!:\"'”’」』。？！：…）)")

NARRATION_BYTES = 150
"""More narration than this ends a dialogue: about 25 English words or 50 Chinese characters."""
# A speech that goes on in the next paragraph is not closed in this one.
_STYLES = [
    re.compile(r'"([^"]*)("|$)'),
    # Typists mix straight marks in: one opens after a colon, and closes after a stop.
    re.compile(
        r'(?:“|(?:^|(?<=：))["”]|"(?=[^"“”]{1,999}”))((?:[^“”"]|(?<![,.?!…，。？！])")*)([”"]|$|(?=“))'
    ),
    re.compile(r"「([^「」]*)(」|$|(?=「))"),
    re.compile(r"(?<!\w)‘((?:[^‘’]|’(?=\w))*)(’|$)"),
]
_SPEECH_ENDS = tuple(",.?!;-—…，。？！；’'』")
_CLOSED_SPEECH = re.compile(r"[,.?!…，。？！][”」\"’](?!\w\b[a-z])")
_CHAPTER = re.compile(r"(?i:chapter|book|part) [\dIVXLC]+\b|第.{1,8}[回章节]\s")
_NARRATED = re.compile(r"[道说說问問答曰]$|\b(?:said|asked|replied)\b")
_EMPHASIS = re.compile(r"(?<!\w)_([^_]+)_")


def _body(source: Source) -> Iterator[str]:
    lines: Iterator[str] = (line.rstrip() for _, line in source.lines())
    if _GUTENBERG.search(source.head):
        lines = islice(dropwhile(lambda line: not _GUTENBERG.search(line), lines), 1, None)
    return takewhile(lambda line: not _FOOTER.match(line), lines)


def _is_wrapped(source: Source) -> bool:
    """Whether full lines often stop in mid-sentence, with more text right below."""
    lines = pairwise(islice(_body(source), 2000))
    cut = [
        bool(below) and not line.endswith(_SENTENCE_ENDS)
        for line, below in lines
        if len(line.encode()) >= 40
    ]
    return 4 * sum(cut) > len(cut)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _unwrapped(lines: Iterable[str]) -> Iterator[list[str]]:
    paragraph: list[str] = []
    for line in lines:
        if not line or (paragraph and _indent(line) > _indent(paragraph[-1])):
            yield paragraph
            paragraph = []
        if line:
            paragraph.append(line)
    yield paragraph


def paragraphs(source: Source) -> Iterator[str]:
    lines = _body(source)
    for group in _unwrapped(lines) if _is_wrapped(source) else ([line] for line in lines):
        if text := "\n".join(map(str.strip, group)):
            yield " ".join(_WRAP_IN_CHINESE.sub("", text).split())


def prose(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Paragraphs, with hard wraps joined and without Project Gutenberg's header and footer."""
    with opened([path], encoding) as (group,):
        for source in group.sources:
            yield from paragraphs(source)


def recognises(source: Source) -> bool:
    lines = source.first_lines
    spoken = sum(bool(_CLOSED_SPEECH.search(line)) for line in lines)
    # A short dialogue file may quote somebody once or twice.
    often = spoken >= 0.1 * len(lines) and (spoken > 2 or 2 * spoken > len(lines))
    if (label := label_of(source)) and not _GUTENBERG.search(source.head):
        # A chat in which people quote, unless its "names" are narration, as in 黛玉道：
        names = [match[1] for line in lines if (match := label.match(line))]
        often &= 2 * sum(bool(_NARRATED.search(name)) for name in names) > len(names)
    return often or bool(_GUTENBERG.search(source.head))


def _full_stop(speech: str) -> str:
    """The comma before "she said." stands for one."""
    return re.sub("，$", "。", re.sub("[,;]$", ".", speech))


def _dialogue(turns: list[str], speakers: list[str]) -> Dialogue:
    """Nobody replies to themselves."""
    learn = (i for i in range(1, len(turns)) if not speakers[i] or speakers[i] != speakers[i - 1])
    named = tuple(speakers) if any(speakers) else ()
    return Dialogue(tuple(map(_full_stop, turns)), tuple(learn), named)


def read(source: Source) -> Iterator[Item]:
    style = max(_STYLES, key=lambda s: sum(len(s.findall(line)) for line in source.first_lines))
    cast = Cast(paragraphs(source))
    turns: list[str] = []
    speakers: list[str] = []
    narration, unclosed = 0, False
    for paragraph in paragraphs(source):
        end, speaking = 0, unclosed and bool(style.match(paragraph))
        unclosed = False
        for match in style.finditer(paragraph):
            start = max(end, match.start() - 3 * NARRATION_BYTES)  # more would change nothing
            text, before = match[1].strip(), paragraph[start : match.start()].rstrip()
            # Chinese puts many speakers in one paragraph, and announces each with a colon.
            announced = before.endswith("：") or (before.endswith(":") and not before.isascii())
            if not text or not (announced or text.endswith(_SPEECH_ENDS) or not match[2]):
                continue  # a name or a phrase in quotes
            narration += len(before.encode())
            speaker = cast.speaker(before, paragraph[match.end() : match.end() + 99], announced)
            same = not (speaker and turns and speakers[-1]) or speaker == speakers[-1]
            if speaking and same and not announced and narration <= 2 * NARRATION_BYTES:
                said = _full_stop(turns[-1]) if before.endswith((".", "。")) else turns[-1]
                turns[-1] = extended(said, text, " " * (said[-1:].isascii() or text[:1].isascii()))
                speakers[-1] = speakers[-1] or speaker
            else:
                if narration > NARRATION_BYTES:
                    yield _dialogue(turns, speakers)
                    turns, speakers = [], []
                turns.append(text)
                speakers.append(speaker)
            end, narration, speaking, unclosed = match.end(), 0, True, not match[2]
        narration += len(paragraph[end:].encode())
        if _CHAPTER.match(paragraph):
            narration += NARRATION_BYTES
    yield _dialogue(turns, speakers)


def strip_markup(text: str) -> str:
    return _EMPHASIS.sub(r"\1", text)
