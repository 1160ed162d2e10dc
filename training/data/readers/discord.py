"""Recognises Discord's messages, as exporters and Discord's own data package save them."""

import re

from engine.errors import BackchatError
from training.data.readers.source import Source

_SIGN = re.compile(
    r"\A\s*(?:=+\s+)?(?:Guild|Server): .*\n\s*Channel: "
    r'|^"?Author ?ID"?[,;\t]"?Author"?[,;\t]'
    r'|^"?Author"?[,;\t]"?Date"?[,;\t]"?Content"?[,;\t]"?Attach'
    r'|^"?ID"?[,;\t]"?Timestamp"?[,;\t]"?Contents"?[,;\t]'
    r'|"guild"\s*:\s*\{|"(?:mention_everyone|discriminator|global_name)"\s*:'
    r'|"Timestamp"\s*:\s*"[^"]{0,40}",\s*"Contents"\s*:',
    re.MULTILINE | re.IGNORECASE,
)
_COPIED = re.compile(
    r"^(?:[^\n]{1,40} — (?:(?:Today|Yesterday) at |\d[\d/.-]{5,9},? )\d\d?:\d\d(?:\s?[AP]M)?"
    r"|\[[^\]\n]{8,30}\] [^\n#:]{2,32}#\d{4})$",
    re.MULTILINE,
)


def refuse(source: Source) -> None:
    if _SIGN.search(source.head) or len(_COPIED.findall(source.head)) > 1:
        raise BackchatError(
            f"{source} is a Discord export, and Discord's terms forbid training on its messages; "
            "leave it out"
        )
