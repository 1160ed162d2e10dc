"""One corpus file, on disk or inside a zip, and what a reader makes of it."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import cast

from engine.errors import BackchatError
from engine.text.files import COMPRESSIONS, File, encoding_of, open_text, reading
from training.data.dialogues import Dialogue
from training.data.readers.packing import check_unpacked_size

BOM = "\ufeff"
_HEAD = 2**16
LONGEST_LINE = 2**24
LONGEST_TURN = 2000


@dataclass(frozen=True)
class Broken:
    """A row that could not be read."""

    file: str
    place: str
    problem: str


@dataclass(frozen=True)
class Skipped:
    """Something that was understood, and is no part of a dialogue."""

    what: str


Item = Dialogue | Broken | Skipped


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
        check_unpacked_size(self.file)  # here, because all reading starts here, and once
        return self._given_encoding or encoding_of(self.file)

    @property
    def head(self) -> str:
        """The start of the text, from which its format and habits are recognised."""
        return _head(self)

    @property
    def first_lines(self) -> list[str]:
        """The head's lines that are not blank."""
        return [line for line in map(str.strip, self.head.split("\n")) if line]

    def blocks(self) -> Iterator[str]:
        # A bad byte costs its turn, which is then counted, and not the whole file.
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

    def broken(self, line: int, problem: str) -> Broken:
        return Broken(self.file.name, f"line {line}", problem)


@functools.lru_cache(maxsize=4)  # a folder may hold thousands of files
def _head(source: Source) -> str:
    head = next(source.blocks())
    if head.count("\0") > 3 + len(head) / 20:
        raise BackchatError(f"{source} is not text; save it as UTF-8 text or CSV")
    return head


def extended(turn: str, more: str, space: str = " ") -> str:
    """Of a turn that is too long to be learned, only the end is kept, or joining would crawl."""
    return (turn + space + more)[-2 * LONGEST_TURN :]


def mostly(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
