"""ConvoKit's `utterances.jsonl` (or `.json`): utterances in any order, each naming its parent."""

import re
from collections.abc import Iterator

from training.data.dialogues import parse_json
from training.data.readers import nested
from training.data.readers.source import BrokenRow, Item, Source
from training.data.readers.turns import ThreadTurn, threads

_KEYS = (re.compile(r'"reply[-_]to"\s*:'), re.compile(r'"(conversation_id|root)"\s*:'))


def recognises(source: Source) -> bool:
    return all(key.search(source.head) for key in _KEYS)


def _rows(source: Source) -> Iterator[tuple[str, object]]:
    if source.head.lstrip().startswith("["):
        for _, rows in nested.lists(source, nested.json_events(source), lambda keys: not keys):
            yield from ((f"item {number}", row) for number, row in enumerate(rows, 1))
        return
    for number, line in source.lines():
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except ValueError:
                yield f"line {number}", None


def read(source: Source) -> Iterator[Item]:
    turns: list[ThreadTurn] = []
    indexes: dict[str, int] = {}
    answers: list[tuple[str, ThreadTurn, str]] = []
    for place, row in _rows(source):
        if not (isinstance(row, dict) and "id" in row and isinstance(row.get("text"), str)):
            yield BrokenRow(source.file.name, place, 'it is not JSON with an "id" and a "text"')
            continue
        indexes[str(row["id"])] = len(turns)
        turns.append(ThreadTurn(str(row.get("speaker", row.get("user", ""))), row["text"], None))
        if (parent := row.get("reply-to", row.get("reply_to"))) is not None:
            answers.append((place, turns[-1], str(parent)))
    for place, turn, parent in answers:
        turn.parent = indexes.get(parent)
        if turn.parent is None or turns[turn.parent] is turn:
            turn.parent = None
            yield BrokenRow(source.file.name, place, f"it answers {parent[:40]!r}, which is absent")
    yield from threads(turns)
