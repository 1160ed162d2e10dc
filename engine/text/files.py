"""Reads the text files that people hand us, however they were saved."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import charset_normalizer

from engine.errors import BackchatError

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".xz": lzma.decompress,
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
}
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp1252"]


def read_text(path: Path) -> str:
    """The text of a plain or compressed file."""
    try:
        data = _DECOMPRESS.get(path.suffix.lower(), bytes)(path.read_bytes())
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise BackchatError(f"Cannot read {path} ({reason}); check the path and the file") from None
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise BackchatError(f"{path} is not text in a known encoding; save it as UTF-8")
    return str(match)


def standard_input() -> TextIO:
    """Standard input as UTF-8, whatever the locale.

    It is a file of its own, because Python cannot exit while a thread is reading `sys.stdin`.
    """
    return open(0, encoding="utf-8-sig", errors="replace", closefd=False)
