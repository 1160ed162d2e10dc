"""A neutral reply that suits the form of a message, for when nothing better is known."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from engine.text.language import last_language

_LINES = tomllib.loads(Path(__file__).with_name("unsure_lines.toml").read_text("utf-8"))
_QUESTION = re.compile(
    r"[?？]\W*$|^(wh(at|ere|en|o|y|ich)|how)('?s\b| (is|are|do|does|did|can|should|much|many)\b)"
    r"|^(do|does|did|can|could|would|will|should|is|are|have) (you|u|i|we|it|there)\b"
    r"|[吗嗎]\W*$|你呢|(?<![没沒不])(什么|什麼|怎么|怎麼|为啥|是谁|哪)(?![都也怕])|(?P<verb>.)不(?P=verb)",
    re.IGNORECASE,
)


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text[-200:]))


def lost_lines(turns: Sequence[str]) -> list[str]:
    return list(_LINES[last_language(turns) or "en"]["lost"])


def neutral_lines(turns: Sequence[str]) -> list[str]:
    asked = list(map(is_question, turns[-2:]))
    form = "question" if asked[-1] else "answer" if asked[0] else "remark"
    return list(_LINES[last_language(turns) or "en"][form])
