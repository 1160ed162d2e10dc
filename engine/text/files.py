"""Reads text files in any common encoding, plain or compressed."""

import bz2
import gzip
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TextIO

import charset_normalizer

from engine.errors import BackchatError

File = Path | zipfile.Path

COMPRESSIONS: dict[str, Callable[[Any], Any]] = {
    ".xz": lzma.open,
    ".gz": gzip.open,
    ".bz2": bz2.open,
}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "big5", "cp1252"]
_SAMPLE_BYTES = 4 * 2**20
_MAYBE_MID_CHARACTER = bytes(set(range(256)) - set(b'\n "'))
_VALID_PER_DAMAGED = 10  # text in other encodings has far fewer valid UTF-8 sequences


class LineError(Exception):
    """A mistake on one line of a file, with its fix. Whoever catches it adds the file's name."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Turns what a missing, damaged or encrypted file raises into one line."""
    try:
        yield
    except (
        OSError,
        EOFError,
        UnicodeError,
        RuntimeError,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        reason = getattr(error, "strerror", None) or error
        raise BackchatError(f"Cannot read {file} ({reason}); check the path and the file") from None


@contextmanager
def open_bytes(file: File) -> Iterator[IO[bytes]]:
    """A plain or compressed file's content."""
    unpack = COMPRESSIONS.get(file.suffix.lower(), nullcontext)
    with reading(file), file.open("rb") as packed, unpack(packed) as stream:
        yield stream


@contextmanager
def open_text(file: File, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    with open_bytes(file) as stream, io.TextIOWrapper(stream, encoding, errors) as text:
        yield text


def _decoded(data: bytes, file: File) -> charset_normalizer.CharsetMatch:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Little is valid UTF-8 by chance, but its emoji can score worse than their GBK reading.
    match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
    if match is None:
        raise BackchatError(f"{file} is not text in a known encoding; save it as UTF-8")
    return match


def _is_damaged_utf8(data: bytes) -> bool:
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    valid = len(text) - len(text.encode("ascii", "ignore")) - damaged
    if not damaged or _VALID_PER_DAMAGED * damaged <= valid:
        return bool(damaged)
    # In another encoding, a whole line is even less often valid by chance.
    lines = ["\ufffd" in line for line in text.split("\n") if not line.isascii()]
    return 2 * sum(lines) < len(lines) or (damaged == 1 and valid > 0)


def encoding_of(file: File) -> str:
    """For files too large to hold: judged by the first block that is more than ASCII."""
    with open_bytes(file) as stream:
        while (block := stream.read(_SAMPLE_BYTES)) and block.isascii():
            pass
    if len(block) == _SAMPLE_BYTES:
        # Half a character at the end would rule the right encoding out.
        block = block.rstrip(_MAYBE_MID_CHARACTER)
        block += b"\0" * (-len(block) % 4)
    return "utf_8" if _is_damaged_utf8(block) else _decoded(block, file).encoding


def read_text(path: Path) -> str:
    """The text of a plain or compressed file."""
    with open_bytes(path) as stream:
        return str(_decoded(stream.read(), path))


def standard_input() -> TextIO:
    """Standard input as UTF-8, whatever the locale.

    It is a file of its own, because Python cannot exit while a thread is reading `sys.stdin`.
    """
    return open(0, encoding="utf-8-sig", errors="replace", closefd=False)
