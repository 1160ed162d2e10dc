"""The known formats, and which of them each input is in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from engine.errors import BackchatError
from training.data.readers import (
    card,
    conv,
    convokit,
    cornell,
    dailydialog,
    discord,
    json_files,
    logs,
    messenger,
    nested,
    novel,
    parallel,
    parquet,
    plain,
    subtitles,
    table,
    telegram,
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


def _log(name: str) -> Format:
    return Format(name, lambda source: logs.format_of(source) == name, logs.read)


def _is_from_wechat(source: Source) -> bool:
    return table.is_from_wechat(source) or logs.format_of(source) == "wechat"


def _read_wechat(source: Source) -> Iterator[Item]:
    return table.read(source) if table.recognises(source) else logs.read(source)


_read_json = partial(json_files.read_document, parse=nested.json_events)
_read_yaml = partial(json_files.read_document, parse=nested.yaml_events)
# The first that recognises a file wins, so the most reliable tests come first.
FORMATS = [
    Format("cornell", cornell.recognises, cornell.read, cornell.strip_markup, cornell.files),
    Format("parquet", parquet.recognises, parquet.read),
    Format("convokit", convokit.recognises, convokit.read, cornell.strip_markup),
    Format("telegram", telegram.recognises, telegram.read),
    Format("messenger", messenger.recognises, messenger.read),
    Format("card", card.recognises, card.read),
    _log("whatsapp"),
    _log("qq"),
    _log("line"),
    Format("wechat", _is_from_wechat, _read_wechat),
    Format("dailydialog", dailydialog.recognises, dailydialog.read, dailydialog.strip_markup),
    Format("conv", conv.recognises, conv.read, conv.strip_markup),
    Format("subtitles", subtitles.recognises, subtitles.read),
    Format("yaml", json_files.recognises_yaml, _read_yaml),
    Format("jsonl", json_files.recognises_lines, json_files.read_lines),
    Format("json", json_files.recognises_document, _read_json),
    Format("csv", table.recognises, table.read),
    _log("log"),
    Format(
        "weibo",
        parallel.recognises_weibo,
        parallel.read,
        parallel.strip_weibo_markup,
        parallel.files,
    ),
    Format("parallel", parallel.recognises, parallel.read, None, parallel.files),
    Format("tsv", table.looks_separated, table.read),
    Format("novel", novel.recognises, novel.read, novel.strip_markup),
    Format("text", lambda _: True, plain.read),
]
BY_NAME = {format.name: format for format in FORMATS}
PUBLISHED = ("cornell", "convokit", "dailydialog", "conv", "weibo", "subtitles", "novel")
"""The layouts of published corpora. A model that learns from any other is private."""
_EXPORTS = ("telegram", "messenger", "whatsapp", "qq", "line", "wechat", "log")
_BUNDLED = ("cornell", "convokit", "dailydialog", "telegram", "messenger", "whatsapp")
"""These come in a folder with other files, which are not dialogues."""


@dataclass(frozen=True)
class DetectedInput:
    format: Format
    sources: tuple[Source, ...]

    @property
    def is_export(self) -> bool:
        """Also when another format was asked for, which must not make a chat public."""
        first = self.sources[0]
        return self.format.name in _EXPORTS or _recognise(first).name in _EXPORTS

    @property
    def is_published(self) -> bool:
        """The file must show it: naming a format does not make a file public."""
        return self.format.name in PUBLISHED and _recognise(self.sources[0]).name in PUBLISHED


def _recognise(source: Source) -> Format:
    return next(format for format in FORMATS if format.recognises(source))


def _chosen(group: PathContents, forced: Format | None) -> dict[Source, Format]:
    if not group.is_folder:
        (source,) = group.sources
        if not source.head.strip():
            raise BackchatError(f"{source} is empty; name a file that holds dialogues")
        discord.refuse(source)
        return {source: forced or _recognise(source)}
    found, unreadable = {}, []
    for source in group.sources:
        try:
            if source.head.strip():
                found[source] = _recognise(source)
        except BackchatError as error:
            unreadable.append(error)
        if source in found:
            discord.refuse(source)
    bundles = {source: format for source, format in found.items() if format.name in _BUNDLED}
    if unreadable and not bundles:
        raise unreadable[0]
    return {source: forced or format for source, format in (bundles or found).items()}


def detect_inputs(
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
            if found.name == "text" and not format:
                plain.check(source)
            readings.append(DetectedInput(found, found.files(source, given)))
            taken.update(s.identity for s in readings[-1].sources)
    ignored = [name for group in groups for name in group.ignored]
    ignored += [s.file.name for group in groups for s in group.sources if s.identity not in taken]
    return readings, ignored
