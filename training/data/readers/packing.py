"""Refuses a compression bomb before anything reads it."""

import zipfile
from pathlib import Path

from engine.errors import BackchatError
from engine.text.files import COMPRESSIONS, File, open_bytes

MOST_UNPACKED = 200
"""Times the packed size. Ordinary text unpacks to about five times."""
_HARMLESS_BYTES = 2**20


def _packed_size(file: File) -> int:
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).compress_size


def check_unpacked_size(file: File) -> None:
    """By unpacking it, since a header's word cannot be taken."""
    if not (isinstance(file, zipfile.Path) or file.suffix.lower() in COMPRESSIONS):
        return
    with open_bytes(file) as stream:
        room = max(_HARMLESS_BYTES, MOST_UNPACKED * _packed_size(file))
        while block := stream.read(2**16):
            if (room := room - len(block)) < 0:
                raise BackchatError(
                    f"{file} unpacks to over {MOST_UNPACKED} times its size, which no ordinary "
                    "corpus does; if it is one, unpack it first"
                )
