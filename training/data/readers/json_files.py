"""JSON Lines, one dialogue a line; and JSON documents that list dialogues."""

import re
from collections.abc import Iterator

from training.data.dialogues import parse_json
from training.data.readers import nested
from training.data.readers.records import record
from training.data.readers.source import Item, Source, mostly

_START = re.compile(r'\s*(?:\[\s*[\[{"]|\{\s*")')
_WHOLE_ROW = re.compile(r"(?:\[\s*[\[{\"]|\{).*[\]}]")


def _is_dialogue(line: str) -> bool:
    try:
        record(parse_json(line))
    except ValueError:
        return False
    return True


def recognises_lines(source: Source) -> bool:
    """By content before name, since each kind is often saved under the other's ending."""
    lines = source.first_lines[:100]
    named = source.suffix in (".jsonl", ".ndjson")
    if not lines or lines[0] in ("[", "{"):
        return False
    if len(lines) == 1 and _START.match(lines[0]) and not _is_dialogue(lines[0]):
        return named and not lines[0].startswith(("[[", "[{"))
    return named or mostly([bool(_WHOLE_ROW.fullmatch(line)) for line in lines])


def recognises_document(source: Source) -> bool:
    return source.suffix == ".json" or bool(_START.match(source.head))


def read_lines(source: Source) -> Iterator[Item]:
    for number, line in source.lines():
        if line.strip():
            try:
                yield record(parse_json(line))
            except ValueError as error:
                yield source.broken(number, str(error))


def read_document(source: Source) -> Iterator[Item]:
    return nested.dialogues(source, nested.json_events(source))
