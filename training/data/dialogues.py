"""Dialogue files: JSON Lines, each a list of turns or `{"turns": [...], "learn": [indexes]}`."""

import json
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

from engine.errors import BackchatError
from engine.text.files import read_text

_encode = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class Dialogue:
    turns: tuple[str, ...]
    learn: tuple[int, ...]
    """Which turns are replies to learn; the others are only context."""
    speakers: tuple[str, ...] = ()
    """Who said each turn, where that is known."""
    private: bool = False
    """From a chat export. Each line carries the mark, so that a copy also asks for consent."""

    @classmethod
    def of(cls, turns: Iterable[str], speakers: Iterable[str] = ()) -> "Dialogue":
        """A dialogue in which every reply is learned."""
        said = tuple(turns)
        return cls(said, tuple(range(1, len(said))), tuple(speakers))

    @property
    def replies(self) -> list[str]:
        return [self.turns[index] for index in self.learn]

    def keeping(self, wanted: Callable[[str], bool]) -> "Dialogue":
        """The same turns, learning only the replies that are `wanted`."""
        return replace(self, learn=tuple(i for i in self.learn if wanted(self.turns[i])))

    def spoken_by(self, speaker: str) -> "Dialogue":
        """Only this person's replies are learned; the others' turns stay as context."""
        wanted, names = speaker.strip().casefold(), self.speakers
        learn = (i for i in self.learn if names and names[i].strip().casefold() == wanted)
        return replace(self, learn=tuple(learn))

    def part(self, start: int, stop: int) -> "Dialogue":
        """These turns alone; the first of them is no longer a reply."""
        learn = self.learn[bisect_right(self.learn, start) : bisect_left(self.learn, stop)]
        return Dialogue(
            self.turns[start:stop],
            tuple(i - start for i in learn),
            self.speakers[start:stop],
            self.private,
        )


def no_replies_by(speaker: str, names: Counter[str]) -> BackchatError:
    wanted, listed = speaker.casefold(), [name for name, _ in names.most_common() if name]
    listed.sort(key=lambda name: not (wanted in name.casefold() or name.casefold() in wanted))
    known = ", ".join(map(repr, listed[:10]))
    advice = f"choose one of {known}" if known else "the corpus does not say who speaks"
    return BackchatError(f"There are no replies by {speaker!r}; {advice}")


def _is_texts(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def parse_json(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None


def dialogue_from(row: object) -> Dialogue:
    """Raises ValueError, saying what is wrong with the row."""
    fields = row if isinstance(row, dict) else {"turns": row}
    turns, learn, speakers = fields.get("turns"), fields.get("learn"), fields.get("speakers", [])
    if not _is_texts(turns):
        raise ValueError("it is not a list of texts")
    if not _is_texts(speakers) or len(speakers) not in (0, len(turns)):
        raise ValueError('"speakers" must hold one name for each turn')
    if learn is None:
        learn = range(1, len(turns))
    elif not isinstance(learn, list) or not all(
        type(i) is int and 0 < i < len(turns) for i in learn
    ):
        raise ValueError(f'"learn" must list turns from 1 to {len(turns) - 1}')
    try:
        "".join(turns + speakers).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds half of a \\u escape pair") from None
    return Dialogue(
        tuple(turns), tuple(sorted(set(learn))), tuple(speakers), bool(fields.get("private"))
    )


def parse_dialogues(lines: Iterable[str], origin: str) -> Iterator[Dialogue]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield dialogue_from(parse_json(line))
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


def as_line(dialogue: Dialogue) -> str:
    row: dict[str, object] = {"turns": dialogue.turns, "learn": dialogue.learn}
    if dialogue.speakers:
        row["speakers"] = dialogue.speakers
    if dialogue.private:
        row["private"] = True
    return _encode(row) + "\n"


def write_dialogues(path: Path, dialogues: Iterable[Dialogue]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(map(as_line, dialogues))
