"""The known formats, and which of them each input is in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from engine.errors import BackchatError
from training.data.readers import (
    chatterbot,
    conv,
    convokit,
    cornell,
    dailydialog,
    json_files,
    novel,
    parallel,
    plain,
    subtitles,
    table,
    telegram,
    weibo,
    whatsapp,
)
from training.data.readers.source import Item, PathContents, Source


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Source], bool]
    read: Callable[..., Iterator[Item]]
    """Takes the `files`."""
    strip_markup: Callable[[str], str] | None = None
    """Takes the format's own markup out of a turn."""
    files: Callable[[Source, Sequence[Source]], tuple[Source, ...]] = lambda source, _: (source,)
    """From one file and those named with it, to all that are read together."""
    bundled: bool = False
    """It comes in a folder with other files, which are not dialogues."""


# The first that recognises a file wins, so the most reliable tests come first.
FORMATS = [
    Format(
        "cornell",
        cornell.recognises,
        cornell.read,
        cornell.strip_markup,
        cornell.files,
        bundled=True,
    ),
    Format("convokit", convokit.recognises, convokit.read, cornell.strip_markup, bundled=True),
    Format("telegram", telegram.recognises, telegram.read, bundled=True),
    Format("whatsapp", whatsapp.recognises, whatsapp.read, bundled=True),
    Format(
        "dailydialog",
        dailydialog.recognises,
        dailydialog.read,
        dailydialog.strip_markup,
        bundled=True,
    ),
    Format("conv", conv.recognises, conv.read, conv.strip_markup),
    Format("subtitles", subtitles.recognises, subtitles.read),
    Format("csv", table.recognises, table.read),
    Format("yaml", chatterbot.recognises, chatterbot.read),
    Format("jsonl", json_files.recognises_lines, json_files.read_lines),
    Format("json", json_files.recognises_document, json_files.read_document),
    Format("weibo", weibo.recognises, parallel.read, weibo.strip_markup, parallel.files),
    Format("parallel", parallel.recognises, parallel.read, None, parallel.files),
    Format("tsv", table.looks_tabbed, table.read),
    Format("novel", novel.recognises, novel.read, novel.strip_markup),
    Format("text", lambda _: True, plain.read),
]
BY_NAME = {format.name: format for format in FORMATS}
_EXPORTS = ("telegram", "whatsapp")


@dataclass(frozen=True)
class DetectedInput:
    format: Format
    sources: tuple[Source, ...]

    @property
    def is_export(self) -> bool:
        """Also when another format was asked for, which must not make a chat public."""
        first = self.sources[0]
        return self.format.name in _EXPORTS or any(BY_NAME[n].recognises(first) for n in _EXPORTS)


def _recognise(source: Source) -> Format:
    return next(format for format in FORMATS if format.recognises(source))


def _chosen(group: PathContents, forced: Format | None) -> dict[Source, Format]:
    if not group.is_folder:
        (source,) = group.sources
        if not source.head.strip():
            raise BackchatError(f"{source} is empty; name a file that holds dialogues")
        return {source: forced or _recognise(source)}
    found, unreadable = {}, []
    for source in group.sources:
        try:
            if source.head.strip():
                found[source] = _recognise(source)
        except BackchatError as error:
            unreadable.append(error)
    bundles = {source: format for source, format in found.items() if format.bundled}
    if unreadable and not bundles:
        raise unreadable[0]
    return {source: forced or format for source, format in (bundles or found).items()}


def plan(
    groups: Sequence[PathContents], format: str | None
) -> tuple[list[DetectedInput], list[str]]:
    """What to read, each file once; and the names of the files in folders that are left unread."""
    if format is not None and format not in BY_NAME:
        raise BackchatError(f"{format!r} is not a format; choose one of {', '.join(BY_NAME)}")
    chosen = {
        s: f for group in groups for s, f in _chosen(group, BY_NAME.get(format or "")).items()
    }
    given = list(chosen)
    readings: list[DetectedInput] = []
    taken: set[str] = set()
    for source, found in chosen.items():
        if source.identity not in taken:
            readings.append(DetectedInput(found, found.files(source, given)))
            taken.update(s.identity for s in readings[-1].sources)
    ignored = [name for group in groups for name in group.ignored]
    ignored += [s.file.name for group in groups for s in group.sources if s.identity not in taken]
    return readings, ignored
