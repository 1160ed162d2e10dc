"""Subtitles (SRT, ASS, SSA, WebVTT). They name no speakers, so each sentence is taken as a turn."""

import html
import re
from collections.abc import Iterator

from engine.errors import BackchatError
from training.data.dialogues import Dialogue
from training.data.readers.source import BrokenRow, Item, Skipped, Source, extended

PAUSE_SECONDS = 5
LONGEST_CUE = 5000
_TIMES = re.compile(r"^[\d:]+[,.]\d+ *--> *\d|^\[Script Info\]", re.MULTILINE)
_NOT_SPOKEN = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|（[^（）]*）|[♪♫][^♪♫]*[♪♫]?|<[^<>]*>")
_DASH_FIRST = re.compile(r"^[^\S\n]*[-–](?!-)", re.MULTILINE)
_DASH_AFTER_SENTENCE = re.compile(r"(?<=[.?!。？！]) ?-(?!-)| -(?=[^\W\d])")
_BAD_TIMES = re.compile(r"\d:\d\d\S{0,20} *-+> *\d")
_NAME = re.compile(r"^[A-Z][A-Z .]+:")


def recognises(source: Source) -> bool:
    return source.suffix in (".srt", ".ass", ".ssa", ".vtt") or bool(_TIMES.search(source.head))


def _continues(previous: str, text: str) -> bool:
    unfinished = previous.endswith("...") or previous[-1] not in ".?!"
    return previous[-1] in ",，、" or (unfinished and text.lstrip(".")[:1].islower())


def _spoken_lines(source: Source) -> Iterator[str]:
    """The library takes WebVTT's cue names, notes and styles for text of the cue before."""
    in_cue, is_vtt = False, source.head.lstrip().startswith("WEBVTT")
    for _, line in source.lines():
        in_cue = "-->" in line or (in_cue and bool(line.strip()))
        if in_cue or not is_vtt or not line.strip() or line.startswith("WEBVTT"):
            yield line


def _cut_cues(source: Source) -> Iterator[str]:
    """The file's lines. The library's time grows with the square of a cue's length."""
    from pysubs2 import formats

    kind = formats.get_format_class(formats.autodetect_format(source.head[:10_000]))
    stamp, room = getattr(kind, "TIMESTAMP", None), LONGEST_CUE
    for line in _spoken_lines(source):
        # Where times have no line of their own, each line is a cue.
        if stamp is None or len(stamp.findall(line[:LONGEST_CUE])) == 2:
            room = LONGEST_CUE
        if room > 0:
            yield line[:room] + "\n"
            room -= len(line) + 1


def read(source: Source) -> Iterator[Item]:
    import pysubs2

    try:
        cues = pysubs2.SSAFile.from_string("".join(_cut_cues(source)))
    except (pysubs2.exceptions.Pysubs2Error, ValueError, LookupError) as error:
        raise BackchatError(f"{source} is not subtitles ({error}); save it as SRT") from None
    turns: list[str] = []
    end = 0
    for cue in sorted(cues.get_text_events()):
        if _BAD_TIMES.search(cue.text):  # the library takes such a cue as text of the one before
            place = f"after {pysubs2.time.ms_to_str(cue.start)}"
            yield BrokenRow(source.file.name, place, "a cue's times cannot be read")
            turns.append("")
            continue
        if not (spoken := html.unescape(_NOT_SPOKEN.sub("", cue.plaintext)).strip()):
            yield Skipped("sounds and songs")
            continue
        if cue.start - end > 1000 * PAUSE_SECONDS:
            yield Dialogue.of(turns)
            turns = []
        end = cue.end
        parts = [p for line in _DASH_FIRST.split(spoken) for p in _DASH_AFTER_SENTENCE.split(line)]
        for index, part in enumerate(parts):
            if text := " ".join(_NAME.sub("", part.strip()).split()):
                if index == 0 and turns and turns[-1] and _continues(turns[-1], text):
                    turns[-1] = extended(turns[-1], text)
                else:
                    turns.append(text)
    yield Dialogue.of(turns)
