"""Reads the starter's data files, whose formats `data/VOICE.md` describes. Free of torch."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from engine.errors import BackchatError
from engine.text.files import read_text
from engine.text.language import Language, words

DATA = Path(__file__).with_name("data")
_STANDS_ALONE = {"en": 3, "zh": 4}  # words; a shorter message may be an answer to anything


@dataclass(frozen=True)
class Group:
    """A kind of message, with the replies that suit all of it. A question's wordings have none."""

    language: Language
    file: str
    prompts: tuple[str, ...]
    """What the bot said before, where the messages are answers."""
    messages: tuple[str, ...]
    replies: tuple[str, ...]

    def opens_subject(self, message: str) -> bool:
        """Whether its replies suit the message whatever was said before."""
        return not self.prompts and self.file != "broad" and stands_alone(message, self.language)


class Conversation(NamedTuple):
    language: Language
    file: str
    turns: tuple[str, ...]


class Move(NamedTuple):
    """A way to answer the bot, such as with relief or a correction, whatever the subject."""

    language: Language
    contexts: list[tuple[str, ...]]
    replies: tuple[str, ...]


class CareLine(NamedTuple):
    language: Language
    kind: str
    """The start of its file's name, such as `crisis`."""
    text: str


class Shortlist(NamedTuple):
    language: Language
    turns: tuple[str, ...]
    grades: dict[str, int]
    is_for_ranker: bool
    """The encoder learns the others. Fitted to those, the ranker would trust it too much."""


@dataclass(frozen=True)
class Talk:
    conversations: list[Conversation]
    groups: list[Group]
    moves: list[Move]
    care: list[CareLine]
    shortlists: list[Shortlist]
    tones: list[CareLine]
    """Replies, each `calm` or `cheerful`."""
    folder: Path = DATA


def stands_alone(message: str, language: Language) -> bool:
    return len(words(message)) >= _STANDS_ALONE[language]


def is_held_out(text: str, one_in: int) -> bool:
    """By its text, so that a line stays on its side of the split when the files grow."""
    return zlib.crc32(text.encode()) % one_in == 0


def _lines(folder: Path) -> Iterator[tuple[Language, str, str, str]]:
    """Each line's language, file, place and text."""
    for language in get_args(Language):
        for path in sorted(folder.glob(f"*.{language}.*")):
            for number, line in enumerate(read_text(path).split("\n"), 1):
                if line.strip():
                    yield language, path.name.split(".")[0], f"{path}, line {number}", line.strip()


def _texts(part: str, place: str) -> tuple[str, ...]:
    texts = tuple(text.strip() for text in part.split(" | "))
    if not all(texts):
        raise BackchatError(f"{place}: a text is missing; VOICE.md gives the formats")
    return texts


def _groups(data: Path) -> Iterator[Group]:
    for folder in ("groups", "followups", "questions"):
        for language, file, place, line in _lines(data / folder):
            before, _, rest = line.partition(" >> ") if folder == "followups" else ("", "", line)
            messages, _, replies = rest.partition(" => ")
            yield Group(
                language,
                file,
                _texts(before, place) if folder == "followups" else (),
                _texts(messages, place),
                _texts(replies, place) if folder != "questions" else (),
            )


def _moves(data: Path) -> list[Move]:
    moves: list[Move] = []
    for language, _, place, line in _lines(data / "moves"):
        if line.startswith("=>"):
            moves.append(Move(language, [], _texts(line.removeprefix("=>"), place)))
        elif moves and len(turns := _texts(line, place)) == 3:
            moves[-1].contexts.append(turns)
        else:
            raise BackchatError(f"{place}: write three turns, under a line of replies")
    return [move for move in moves if move.contexts]


def read_talk(data: Path = DATA) -> Talk:
    conversations = [
        Conversation(language, file, _texts(line, place))
        for language, file, place, line in _lines(data / "dialogues")
    ]
    if not conversations:
        raise BackchatError(f"{data} holds no dialogues; rebuild the starter from a checkout")
    care, tones = (
        [CareLine(language, file.partition("_")[0], line) for language, file, _, line in _lines(f)]
        for f in (data / "care", data / "tones")
    )
    shortlists = [
        Shortlist(language, turns, row["grades"], file == "ranker" or is_held_out(turns[-1], 3))
        for language, file, _, line in _lines(data / "graded")
        for row in [json.loads(line)]
        for turns in [(*row.get("before", ()), row["message"])]
    ]
    return Talk(conversations, list(_groups(data)), _moves(data), care, shortlists, tones, data)
