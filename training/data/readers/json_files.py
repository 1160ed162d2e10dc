"""JSON Lines, one dialogue a line; and JSON or YAML (ChatterBot) documents of dialogues."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from training.data.dialogues import Dialogue, dialogue_from, parse_json
from training.data.readers import message_rows, nested
from training.data.readers.source import BrokenRow, Item, Source, mostly
from training.data.readers.turns import BAD_REPLY, VERDICTS, attributed, kind_of

_TURN_LISTS = (
    "turns",
    "messages",
    "conversations",
    "conversation",
    "dialog",
    "dialogue",
    "contents",
)
_TEXTS = ("content", "value", "text", "utterance", "parts")
_SPEAKERS = ("role", "from", "speaker", "name")

_FIRST_ROWS = 3
_LABELS = {"categories", "tags"}
_START = re.compile(r'\s*(?:\[\s*[\[{"]|\{\s*")')
_WHOLE_ROW = re.compile(r"(?:\[\s*[\[{\"]|\{).*[\]}]")


def _first(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_turn(value: object) -> bool:
    if isinstance(value, dict):
        return any(key in value for key in _TEXTS) and any(key in value for key in _SPEAKERS)
    return isinstance(value, str)


def _part_text(part: dict[str, Any]) -> Any:
    return _first(part, _TEXTS) if "text" in str(part.get("type") or "text") else None


def _message(message: object) -> tuple[str, str]:
    if not (isinstance(message, dict) and any(key in message for key in _TEXTS)):
        raise ValueError("one of its turns has no text")
    text = _first(message, _TEXTS)
    if isinstance(text, list):  # parts, of which some may be pictures
        parts = [_part_text(part) if isinstance(part, dict) else part for part in text]
        text = " ".join(part for part in parts if isinstance(part, str))
    if not isinstance(text, str | None):
        raise ValueError("one of its turns is not text")
    speaker = _first(message, _SPEAKERS)
    return "" if speaker is None else str(speaker), text or ""


def _history(history: object) -> Iterator[str]:
    """The exchanges before a question, as Alpaca's and ChatGLM's files list them."""
    if isinstance(history, list) and all(isinstance(t, dict) and _is_turn(t) for t in history):
        turns = attributed(map(_message, history)).turns
        history = [list(turns[i : i + 2]) for i in range(0, len(turns), 2)]
    for earlier in history if isinstance(history, list) else [history]:
        turns = _pair(earlier).turns if isinstance(earlier, dict) else dialogue_from(earlier).turns
        if len(turns) != 2:
            raise ValueError('its "history" is not a list of pairs')
        yield from turns


def _pair(fields: dict[str, Any]) -> Dialogue:
    """A question may come in parts, as an instruction and its input do."""
    questions = [text for key, text in fields.items() if text and kind_of(key) == "question"]
    answers = [text for key, text in fields.items() if kind_of(key) == "answer"]
    if not questions or len(answers) != 1:
        raise ValueError('it has no "turns" or "messages", nor a "question" with one "answer"')
    if all(isinstance(side, list) for side in questions + answers):  # each holds messages
        return attributed(_message(turn) for side in questions + answers for turn in side)
    if not all(isinstance(text, str) for text in questions + answers):
        raise ValueError("its question or answer is not text")
    turns = (*_history(fields.get("history") or []), " ".join(questions).strip(), answers[0])
    return Dialogue(turns, tuple(range(1, len(turns), 2)))


def _dialogue(value: object) -> Dialogue:
    """Raises ValueError, saying what is wrong with the value."""
    fields = value if isinstance(value, dict) else {}
    turns = _first(fields, _TURN_LISTS) if fields else value
    if fields and turns is None:
        return _pair(fields)
    if isinstance(turns, list) and turns and isinstance(turns[0], dict):
        dialogue = attributed(map(_message, turns))
        # OpenAI's mark for a reply that is only context.
        unweighted = {_message(turn)[1] for turn in turns if turn.get("weight") == 0}
        return dialogue.keeping(lambda reply: reply not in unweighted) if unweighted else dialogue
    if isinstance(turns, list) and any(isinstance(turn, dict) for turn in turns):
        raise ValueError("a turn is not text; in YAML, put one with a colon in double quotes")
    return dialogue_from({**fields, "turns": turns})


def _item(source: Source, place: str, value: object) -> Item:
    verdict = _first(value, VERDICTS) if isinstance(value, dict) else None
    if verdict is False or verdict in ("false", "False"):
        return BAD_REPLY
    try:
        return _dialogue(value)
    except ValueError as error:
        return BrokenRow(source.file.name, place, str(error))


def _message_columns(row: object) -> message_rows.Columns | None:
    """Set if the row is one message, and not a dialogue."""
    if not isinstance(row, dict) or not (columns := message_rows.by_titles(list(row))):
        return None
    cells = list(row.values())
    is_flat = not any(isinstance(cells[place], list | dict) for place in columns.places.values())
    return columns if is_flat and not isinstance(_first(row, _TURN_LISTS), list) else None


def _is_dialogue(value: object) -> bool:
    try:
        _dialogue(value)
    except ValueError:
        return False
    return True


def _holds_dialogue(line: str) -> bool:
    try:
        return _is_dialogue(parse_json(line))
    except ValueError:
        return False


def read_rows(source: Source, rows: Iterable[tuple[str, object]]) -> Iterator[Item]:
    """From places and values, each of which is a dialogue, or else each a message."""
    rest = iter(rows)
    first = list(islice(rest, _FIRST_ROWS))
    # The very first may be broken, or a heading.
    keys = next((row for _, row in first if _message_columns(row) or _is_dialogue(row)), None)
    if not (isinstance(keys, dict) and (columns := _message_columns(keys))):
        for place, row in chain(first, rest):
            yield row if isinstance(row, BrokenRow) else _item(source, place, row)
        return

    def cells(place: str, row: object) -> list[str] | BrokenRow:
        text = list(keys)[columns.places["text"]]
        if not isinstance(row, dict) or not isinstance(row.get(text), str | int | None):
            return BrokenRow(source.file.name, place, "it is not a message with a text")
        return ["" if row.get(key) is None else str(row[key]) for key in keys]

    yield from message_rows.read((cells(*row) for row in chain(first, rest)), columns)


def recognises_lines(source: Source) -> bool:
    """By content before name, since each kind is often saved under the other's ending."""
    lines = source.first_lines[:100]
    named = source.suffix in (".jsonl", ".ndjson")
    if not lines or lines[0] in ("[", "{") or source.suffix in (".csv", ".tsv"):
        return False
    if len(lines) == 1 and _START.match(lines[0]) and not _holds_dialogue(lines[0]):
        return named and not lines[0].startswith(("[[", "[{"))
    return named or mostly([bool(_WHOLE_ROW.fullmatch(line)) for line in lines])


def recognises_document(source: Source) -> bool:
    is_table = source.suffix in (".csv", ".tsv")
    return source.suffix == ".json" or (bool(_START.match(source.head)) and not is_table)


def recognises_yaml(source: Source) -> bool:
    return source.suffix in (".yml", ".yaml") or "conversations:" in source.first_lines


def _parsed_lines(source: Source) -> Iterator[tuple[str, object]]:
    for number, line in source.lines():
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except ValueError as error:
                yield f"line {number}", source.broken(number, str(error))


def read_lines(source: Source) -> Iterator[Item]:
    return read_rows(source, _parsed_lines(source))


def read_document(
    source: Source, parse: Callable[[Source], Iterable[nested.Event]]
) -> Iterator[Item]:
    """The document is a list of dialogues, or holds such lists by name, or is one dialogue."""

    def wanted(keys: nested.Keys) -> bool:
        return len(keys) < 2 and _LABELS.isdisjoint(keys)

    for keys, values in nested.lists(source, parse(source), wanted):
        name, first = "".join(keys)[:40] or "the list", next(values)
        rows = ((f"item {n} of {name}", v) for n, v in enumerate(chain([first], values), 1))
        # Turns with roles may hold parts, which a table of messages cannot.
        if _message_columns(first) and "role" not in first:
            yield from read_rows(source, rows)
            continue
        loose, whole = [], False
        for place, value in rows:
            if _is_turn(value):
                loose.append((place, value))
            else:
                whole = True
                yield _item(source, place, value)
        if whole:
            for place, _ in loose:
                yield BrokenRow(source.file.name, place, "it is a lone turn")
        elif not keys or name in _TURN_LISTS:
            yield _item(source, name, [value for _, value in loose])
