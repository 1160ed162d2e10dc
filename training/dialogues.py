"""Dialogue files: JSON Lines, each a list of turns or `{"turns": [...], "learn": [indexes]}`."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

from engine.errors import BackchatError
from engine.text.files import read_text


@dataclass(frozen=True)
class Dialogue:
    turns: tuple[str, ...]
    learn: tuple[int, ...]
    """Which turns are replies to learn; the others are only context."""
    speakers: tuple[str, ...] = ()
    """Who said each turn, where that is known."""

    @property
    def replies(self) -> list[str]:
        return [self.turns[index] for index in self.learn]

    def keeping(self, wanted: Callable[[str], bool]) -> "Dialogue":
        """The same turns, learning only the replies that are `wanted`."""
        return replace(self, learn=tuple(i for i in self.learn if wanted(self.turns[i])))


def _is_texts(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def parse_dialogue(line: str) -> Dialogue:
    """Raises ValueError, saying what is wrong with the line."""
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    fields = row if isinstance(row, dict) else {"turns": row}
    turns, learn, speakers = fields.get("turns"), fields.get("learn"), fields.get("speakers", [])
    if not _is_texts(turns):
        raise ValueError("it is not a list of texts")
    if not _is_texts(speakers) or len(speakers) not in (0, len(turns)):
        raise ValueError('"speakers" must hold one name for each turn')
    if learn is None:
        learn = list(range(1, len(turns)))
    if not isinstance(learn, list) or not all(type(i) is int and 0 < i < len(turns) for i in learn):
        raise ValueError(f'"learn" must list turns from 1 to {len(turns) - 1}')
    try:
        "".join(turns).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds half of a \\u escape pair") from None
    return Dialogue(tuple(turns), tuple(sorted(set(learn))), tuple(speakers))


def parse_dialogues(lines: Iterable[str], origin: str) -> Iterator[Dialogue]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield parse_dialogue(line)
            except ValueError as error:
                raise BackchatError(
                    f"{origin}, line {number}: {error}; "
                    'write one dialogue a line, like ["Hi", "Hello!"]'
                ) from None


def read_dialogues(path: Path) -> list[Dialogue]:
    # Not splitlines(), which also breaks at characters that JSON allows inside a string.
    lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    dialogues = [dialogue for dialogue in parse_dialogues(lines, str(path)) if dialogue.learn]
    if not dialogues:
        raise BackchatError(f"{path} holds no replies; a dialogue needs at least two turns")
    return dialogues


def write_dialogues(path: Path, dialogues: Iterable[Dialogue]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for dialogue in dialogues:
            row = {"turns": dialogue.turns, "learn": dialogue.learn}
            file.write(json.dumps(row, ensure_ascii=False) + "\n")
