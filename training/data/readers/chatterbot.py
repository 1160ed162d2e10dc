"""ChatterBot's YAML: lists of turns under `conversations`."""

from collections.abc import Iterator

from engine.errors import BackchatError
from engine.text.files import open_text
from training.data.readers import nested
from training.data.readers.json_files import document_dialogues
from training.data.readers.source import Item, Source

_KINDS = {
    "MappingStartEvent": "start_map",
    "MappingEndEvent": "end_map",
    "SequenceStartEvent": "start_array",
    "SequenceEndEvent": "end_array",
    "ScalarEvent": "string",
    "AliasEvent": "null",
}


def recognises(source: Source) -> bool:
    return source.suffix in (".yml", ".yaml") or "conversations:" in source.first_lines


def _events(source: Source) -> Iterator[nested.Event]:
    """The parser's events rather than its values, so that `yes` and `10:30` stay text."""
    import yaml

    try:
        with open_text(source.file, source.encoding, "replace") as text:
            for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
                if kind := _KINDS.get(type(event).__name__):
                    yield kind, getattr(event, "value", None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise BackchatError(
            f"{source}{place} is not valid YAML ({problem}); indent with spaces, and put text "
            "that starts with a symbol in double quotes"
        ) from None


def read(source: Source) -> Iterator[Item]:
    return document_dialogues(source, _events(source))
