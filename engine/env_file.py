"""Reads a `.env` file, and points out a line that is malformed or misspelt."""

import difflib
import io
import os
from collections.abc import Iterable
from pathlib import Path

from dotenv.parser import parse_stream

from engine.errors import BackchatError
from engine.text.files import read_text


def read_env_file(path: Path, prefix: str, fields: Iterable[str]) -> dict[str, str]:
    """Its settings, less those that the environment overrides. No error quotes a line."""
    overridden = {name.upper() for name, value in os.environ.items() if value}
    known = [prefix + field.upper() for field in fields]
    found = {}
    for line in parse_stream(io.StringIO(read_text(path), newline=None)):
        text = line.original.string
        number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        name = (line.key or "").upper()
        if line.error:
            raise BackchatError(
                f"{path}, line {number}: write it as NAME=value, or start it with #"
            )
        if name.startswith(prefix) and (name not in known or line.value is None):
            close = difflib.get_close_matches(name[: max(map(len, known))], known, 1, 0)[0]
            raise BackchatError(
                f"{path}, line {number}: no such setting; did you mean {close}=...?"
            )
        if name in known and line.value and name not in overridden:
            found[name.removeprefix(prefix).lower()] = line.value
    return found
