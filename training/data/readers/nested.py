"""Streams the items of long lists out of a JSON or YAML document, without holding the rest."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from engine.errors import BackchatError
from engine.text.files import open_text
from training.data.readers.source import LONGEST_LINE, Source

Event = tuple[str, Any]
"""As ijson's: `start_map`, `end_map`, `start_array`, `end_array`, or else a key or a scalar."""
Keys = tuple[str, ...]
DEEPEST = 50
_CUT_SHORT = re.compile(r" +#\w.*")
_YAML_KINDS = {
    "MappingStartEvent": "start_map",
    "MappingEndEvent": "end_map",
    "SequenceStartEvent": "start_array",
    "SequenceEndEvent": "end_array",
    "ScalarEvent": "string",
    "AliasEvent": "null",
}


@dataclass(slots=True)
class _Container:
    value: Any
    keys: Keys
    streamed: bool
    """Its items are handed out one by one."""
    inside_item: bool
    key: str | None = None


def json_events(source: Source) -> Iterator[Event]:
    import ijson

    unparsed = 0

    def blocks() -> Iterator[bytes]:
        nonlocal unparsed
        for block in source.blocks():
            # The parser starts a value over with each block.
            if (unparsed := unparsed + len(block)) > LONGEST_LINE:
                raise BackchatError(
                    f"{source} has a value of over {LONGEST_LINE:,} characters; take it out"
                )
            yield block.encode()

    try:
        for event in ijson.basic_parse(ijson.from_iter(blocks()), multiple_values=True):
            unparsed = 0
            yield event
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        detail = error.args[0] if isinstance(error, ijson.JSONError) else "a bad escape or number"
        detail = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
        raise BackchatError(
            f"{source} is not valid JSON ({' '.join(detail.split()[:24])}); "
            "mend it there, or download it again if it is cut off"
        ) from None


def yaml_events(source: Source) -> Iterator[Event]:
    """The parser's events rather than its values, so that `yes` and `10:30` stay text."""
    import yaml

    lines, number, line = source.lines(), 0, ""
    try:
        with open_text(source.file, source.encoding, "replace") as text:
            for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
                if kind := _YAML_KINDS.get(type(event).__name__):
                    value = getattr(event, "value", None)
                    if value and not getattr(event, "style", None) and (end := event.end_mark):
                        while number <= end.line:
                            number, line = next(lines, (number + 1, ""))
                        # YAML would silently cut "We are #1" down to "We are".
                        cut = _CUT_SHORT.match(line, end.column)
                        value += cut[0] if cut else ""
                    yield kind, value
    except yaml.reader.ReaderError as error:
        number = next(source.lines_holding(chr(error.character)), 1)
        raise BackchatError(
            f"{source}, line {number} holds the control character {error.character:#x}; delete it"
        ) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise BackchatError(
            f"{source}{place} is not valid YAML ({problem}); indent with spaces, and put text "
            "that starts with a symbol in double quotes"
        ) from None


def lists(
    source: Source, events: Iterable[Event], wanted: Callable[[Keys], bool]
) -> Iterator[tuple[Keys, Iterator[Any]]]:
    """The outermost lists whose keys are `wanted`, each with its items."""
    for (_, keys), items in groupby(_items(source, events, wanted), lambda item: item[0]):
        yield keys, (value for _, value in items)


def _items(
    source: Source, events: Iterable[Event], wanted: Callable[[Keys], bool]
) -> Iterator[tuple[tuple[int, Keys], Any]]:
    stack, serial = [_Container([], (), False, False)], 0
    for kind, value in events:
        top = stack[-1]
        if kind in ("start_map", "start_array"):
            if len(stack) > DEEPEST:
                raise BackchatError(f"{source} is nested over {DEEPEST} deep; check the file")
            inside = top.streamed or top.inside_item
            keys = top.keys if inside or top.key is None else (*top.keys, top.key)
            streamed = kind == "start_array" and not inside and wanted(keys)
            serial += streamed
            stack.append(_Container({} if kind == "start_map" else [], keys, streamed, inside))
            continue
        if kind in ("end_map", "end_array"):
            value, top = stack.pop().value, stack[-1]
        if top.streamed:
            yield (serial, top.keys), value
        elif isinstance(top.value, list):
            if top.inside_item:
                top.value.append(value)
        elif top.key is None:
            top.key = str(value)
        else:
            if top.inside_item:
                top.value[top.key] = value
            top.key = None
