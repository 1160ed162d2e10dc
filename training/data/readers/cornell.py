"""Cornell Movie-Dialogs: one file of lines, and one that lists each conversation's lines."""

import html
import re
from collections.abc import Iterator, Sequence

from engine.errors import BackchatError
from training.data.dialogues import Dialogue
from training.data.readers.source import Item, Source

_SEPARATOR = "+++$+++"
_FIELD = r"[^\n+]*\+\+\+\$\+\+\+"
_LINES = re.compile(rf"^L\d+ *\+\+\+\$\+\+\+(?:{_FIELD}){{3}}", re.MULTILINE)
_CONVERSATIONS = re.compile(rf"^(?:{_FIELD}){{3}} *\[.L\d", re.MULTILINE)
_ID_LIST = re.compile(r"\[[^\[\]]*\]")
_ID = re.compile(r"L\d+")
_MARKUP = re.compile(r"</?(?:[uib]|pre|html)>", re.IGNORECASE)


def recognises(source: Source) -> bool:
    return bool(_LINES.search(source.head) or _CONVERSATIONS.search(source.head))


def files(source: Source, given: Sequence[Source]) -> tuple[Source, ...]:
    """The lines and the conversations, whichever of them was named."""
    beside = [s for s in source.siblings() if s.name.startswith(("movie_lines", "movie_conv"))]
    named = sorted(given, key=lambda other: str(other.folder) != str(source.folder))
    found = []
    for pattern, name in ((_LINES, "movie_lines.txt"), (_CONVERSATIONS, "movie_conversations.txt")):
        match = next((s for s in (source, *named, *beside) if pattern.search(s.head)), None)
        if match is None:
            raise BackchatError(f"{source} is half of the Cornell corpus; put {name} beside it")
        found.append(match)
    return tuple(found)


def read(lines: Source, conversations: Source) -> Iterator[Item]:
    said: dict[str, tuple[str, str]] = {}
    for number, line in lines.lines():
        if len(fields := line.split(_SEPARATOR, 4)) == 5:
            said[fields[0].strip()] = fields[4].strip(), fields[3].strip()
        elif line.strip():
            yield lines.broken(number, "it does not have five fields")
    for number, line in conversations.lines():
        listed = line.rpartition(_SEPARATOR)[2].strip()
        if _ID_LIST.fullmatch(listed) and (ids := _ID.findall(listed)):
            if absent := [key for key in ids if key not in said]:
                yield conversations.broken(number, f"{absent[0]} is not in {lines.file.name}")
            turns, speakers = zip(*(said.get(key, ("", "")) for key in ids), strict=True)
            yield Dialogue.of(turns, speakers)
        elif line.strip():
            yield conversations.broken(number, "it does not end in a list of lines")


def strip_markup(text: str) -> str:
    return html.unescape(_MARKUP.sub("", text))
