"""Finds the corpus files behind a path (a file, a folder or a zip), and reads their text."""

import functools
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import cast

from engine.errors import BackchatError
from engine.text.files import COMPRESSIONS, File, encoding_of, open_bytes, open_text, reading
from training.data.dialogues import Dialogue

MOST_UNPACKED = 200
"""Times the packed size. Ordinary text unpacks to about five times."""
_ALWAYS_ALLOWED_BYTES = 2**20

BOM = "\ufeff"
_HEAD = 2**16
LONGEST_LINE = 2**24
LONGEST_TURN = 2000

_NOT_TEXT = {
    **dict.fromkeys([".xlsx", ".xls", ".ods", ".numbers"], "save it as CSV"),
    **dict.fromkeys([".doc", ".docx", ".rtf", ".pdf", ".epub"], "save it as plain text"),
    **dict.fromkeys([".tar", ".tgz", ".7z", ".rar"], "unpack it and name the folder"),
    **dict.fromkeys([".html", ".htm", ".mht", ".xml"], "export it as JSON or plain text"),
    **dict.fromkeys([".png", ".webp", ".charx"], "export a character card as JSON"),
    **dict.fromkeys([".db", ".bak", ".crypt14", ".crypt15"], "export the chat as text or CSV"),
    ".arrow": "convert it to Parquet or JSON Lines",
}
_IN_FOLDERS = {".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".conv", ".yml", ".yaml", ""}
_IN_FOLDERS |= {".srt", ".ass", ".ssa", ".vtt", ".enc", ".dec", ".src", ".tgt", ".from", ".to"}
_IN_FOLDERS |= {".post", ".response", ".source", ".target", ".question", ".answer", ".q", ".a"}
_IN_FOLDERS |= {".parquet", ".log"}
_PAGES = (".html", ".htm")
_TELEGRAM_PAGE = re.compile(r'<title>Exported Data<|class="message default')
_DISCORD_PAGE = re.compile(r"chatlog__|preamble__guild")
_NOT_CORPORA = ("readme", "licen", "copying", "changelog", "meta.json")


def _packed_size(file: File) -> int:
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).compress_size


def _check_unpacked_size(file: File) -> None:
    """Refuses a compression bomb. It unpacks the file, because a header can lie about the size."""
    if not (isinstance(file, zipfile.Path) or file.suffix.lower() in COMPRESSIONS):
        return
    with open_bytes(file) as stream:
        room = max(_ALWAYS_ALLOWED_BYTES, MOST_UNPACKED * _packed_size(file))
        while block := stream.read(2**16):
            if (room := room - len(block)) < 0:
                raise BackchatError(
                    f"{file} unpacks to over {MOST_UNPACKED} times its size, which no ordinary "
                    "corpus does; if it is one, unpack it first"
                )


@dataclass(frozen=True)
class BrokenRow:
    """A row that could not be read."""

    file: str
    place: str
    problem: str


@dataclass(frozen=True)
class Skipped:
    """Something that was understood, and is no part of a dialogue."""

    what: str


Item = Dialogue | BrokenRow | Skipped


class Source:
    def __init__(self, file: File, encoding: str | None = None) -> None:
        self.file, self._given_encoding = file, encoding
        name = PurePath(file.name.lower())
        self.name = name.stem if name.suffix in COMPRESSIONS else name.name
        """In lower case, and without the compression's ending."""
        self.suffix = PurePath(self.name).suffix

    def __str__(self) -> str:
        return str(self.file)

    @property
    def identity(self) -> str:
        return str(self.file.resolve() if isinstance(self.file, Path) else self.file)

    @property
    def folder(self) -> File:
        return cast(File, self.file.parent)

    @functools.cached_property
    def encoding(self) -> str:
        _check_unpacked_size(self.file)  # here, because all reading starts here, and once
        if self.suffix == ".parquet":
            return "utf_8"
        return self._given_encoding or encoding_of(self.file)

    @property
    def head(self) -> str:
        """The start of the text, from which its format and conventions are recognised."""
        return _head(self)

    @property
    def first_lines(self) -> list[str]:
        """The head's lines that are not blank."""
        return [line for line in map(str.strip, self.head.split("\n")) if line]

    def blocks(self) -> Iterator[str]:
        # With "replace", a bad byte drops only its turn, and not the whole file.
        with open_text(self.file, self.encoding, "replace") as text:
            yield text.read(_HEAD).lstrip(BOM)
            yield from iter(lambda: text.read(_HEAD), "")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, without their ends. Files that were joined hold a BOM on any line."""
        with open_text(self.file, self.encoding, "replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
                if len(line) == LONGEST_LINE:
                    raise BackchatError(
                        f"{self}, line {number} is over {LONGEST_LINE:,} characters; split it"
                    )
                yield number, line.rstrip("\n").lstrip(BOM)

    def lines_holding(self, character: str) -> Iterator[int]:
        """By blocks, because a JSON document may be one endless line."""
        first, last_found = 1, 0
        for block in self.blocks():
            for number, text in enumerate(block.split("\n"), first):
                if character in text and number != last_found:
                    yield (last_found := number)
            first += block.count("\n")

    def siblings(self) -> list["Source"]:
        with reading(self.file):
            files: list[File] = [file for file in self.folder.iterdir() if file.is_file()]
        return [Source(file, self._given_encoding) for file in sorted(files, key=str)]

    def broken(self, line: int, problem: str) -> BrokenRow:
        return BrokenRow(self.file.name, f"line {line}", problem)


@functools.lru_cache(maxsize=4)  # a folder may hold thousands of files
def _head(source: Source) -> str:
    if source.suffix == ".parquet":
        return "PAR1"  # its mark; the rest is not text
    head = next(source.blocks())
    if head.count("\0") > 3 + len(head) / 20:
        raise BackchatError(f"{source} is not text; save it as UTF-8 text or CSV")
    return head


def extended(turn: str, more: str, space: str = " ") -> str:
    """Appends to a turn. Only the end of an overlong one is kept, to avoid quadratic time."""
    return (turn + space + more)[-2 * LONGEST_TURN :]


def mostly(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


@dataclass(frozen=True)
class PathContents:
    """The corpus files that one path names."""

    sources: list[Source]
    is_folder: bool = False
    ignored: tuple[str, ...] = ()


def _walk(folder: File) -> Iterator[File]:
    children: list[File] = list(folder.iterdir())
    for child in sorted(children, key=str):
        if child.name.startswith((".", "__MACOSX")):
            continue
        if child.is_file():
            yield child
        elif child.is_dir() and not (isinstance(child, Path) and child.is_symlink()):
            yield from _walk(child)


def _folder(folder: File, encoding: str | None) -> PathContents:
    sources, ignored = [], []
    for file in _walk(folder):
        source = Source(file, encoding)
        if source.suffix in _IN_FOLDERS and not source.name.startswith(_NOT_CORPORA):
            sources.append(source)
        else:
            ignored.append(file.name)
    if not sources:
        for file in _walk(folder):
            if file.suffix.lower() in _PAGES:
                return PathContents([Source(file, encoding)])  # to be refused with its cause
        raise BackchatError(f"{folder} holds no corpus files; name the files themselves")
    return PathContents(sources, True, tuple(ignored))


def _check_is_text(source: Source) -> None:
    if not (advice := _NOT_TEXT.get(source.suffix)):
        return
    kind = f"a {source.suffix} file"
    if source.suffix in _PAGES and _TELEGRAM_PAGE.search(source.head):
        kind, advice = "Telegram's HTML export", "export the chat again, with JSON as the format"
    elif source.suffix in _PAGES and _DISCORD_PAGE.search(source.head):
        kind, advice = "a Discord export", "Discord's terms forbid training on its messages"
    raise BackchatError(f"{source} is {kind}, which is not read; {advice}")


def _group(path: Path, encoding: str | None, archives: ExitStack) -> PathContents:
    with reading(path):
        path.stat()
        if path.is_dir():
            return _folder(path, encoding)
        if not path.is_file():
            raise BackchatError(f"{path} can be read only once; save it to a file first")
        if path.suffix.lower() == ".zip":
            return _folder(zipfile.Path(archives.enter_context(zipfile.ZipFile(path))), encoding)
    return PathContents([Source(path, encoding)])


@contextmanager
def opened(paths: Sequence[Path], encoding: str | None) -> Iterator[list[PathContents]]:
    try:
        "".encode("utf-8" if encoding is None else encoding)
    except (LookupError, ValueError):
        raise BackchatError(
            f"{encoding!r} is not an encoding; use a name such as utf-8, gbk or cp1252"
        ) from None
    with ExitStack() as archives:
        groups = [_group(path, encoding, archives) for path in paths]
        for group in groups:
            _check_is_text(group.sources[0])
        yield groups
