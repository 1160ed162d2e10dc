"""A character card's example dialogues (versions 1 to 3, and Pygmalion's)."""

import re
from collections.abc import Iterator
from dataclasses import replace

from engine.errors import BackchatError
from training.data.readers import nested
from training.data.readers.source import Item, Source
from training.data.readers.turns import attributed

_SIGN = re.compile(r'"(?:mes_example|example_dialogue|first_mes|char_persona)"\s*:|"chara_card_v')
_FIELDS = {"name", "char_name", "mes_example", "example_dialogue"}
_START = re.compile(r"<START>|END_OF_DIALOG", re.IGNORECASE)
_CHARACTER = r"\{\{char\}\}|<BOT>|<CHAR>"
_USER = r"(?:\{\{(?:user|random_user_\d)\}\}|<USER>)"
# The bot does not know whom it talks to, so the placeholder goes, or becomes "you".
_FOR_USER = [
    (rf"[,，]\s?{_USER}(?=[,.!?，。！？\"*]|$)|(?:^|(?<=[.!?。！？\"]) ?){_USER}[,，]", ""),
    (rf"{_USER}['’]s", "your"),
    (rf"(?<=[^\x00-\u2e7f]){_USER}|{_USER}(?=[^\x00-\u2e7f])", "你"),
    (_USER, "you"),
]


def recognises(source: Source) -> bool:
    return source.head.lstrip().startswith("{") and bool(_SIGN.search(source.head))


def _fields(source: Source) -> dict[str, str]:
    """From the top level or from `data`; a lore book further down has a name too."""
    fields: dict[str, str] = {}
    keys: list[str] = []
    for kind, value in nested.json_events(source):
        if kind in ("start_map", "start_array"):
            keys.append("")
        elif kind in ("end_map", "end_array"):
            keys.pop()
        elif kind == "map_key":
            keys[-1] = value
        elif kind == "string" and value and len(keys) in (1, 2) and keys[-1] in _FIELDS:
            fields |= {keys[-1]: value} if keys[:-1] in ([], ["data"]) else {}
    return fields


def _filled_in(text: str, name: str) -> str:
    for pattern, replacement in _FOR_USER:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return re.sub(_CHARACTER, lambda _: name, text, flags=re.IGNORECASE).strip()


def read(source: Source) -> Iterator[Item]:
    fields = _fields(source)
    name = (fields.get("name") or fields.get("char_name") or "{{char}}").strip()[:80]
    examples = fields.get("mes_example") or fields.get("example_dialogue") or ""
    label = re.compile(
        rf"(?:^[ \t]*(?:({re.escape(name)})|You|User)|({_CHARACTER})|{_USER}) ?[:：]",
        re.IGNORECASE | re.MULTILINE,
    )
    if not label.search(examples):
        raise BackchatError(
            f"{source} is a character card without example dialogues; write some in mes_example, "
            "as lines that start with {{user}}: and {{char}}:"
        )
    for example in _START.split(examples):
        parts = label.split(example)
        said = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
        dialogue = attributed(
            (name if named or marked else "{{user}}", _filled_in(text.strip(), name))
            for named, marked, text in said
        )
        learn = tuple(i for i in dialogue.learn if dialogue.speakers[i] == name)
        yield replace(dialogue, learn=learn)
