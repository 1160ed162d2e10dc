"""Takes out the spaces that a segmenter put into Chinese, which nobody types in a chat."""

import re
from collections.abc import Callable, Iterable

from engine.text.language import HAN

_JOINT = re.compile(f"[{HAN}]( ?)(?=[{HAN}])")
_BESIDE_CHINESE = r" (?:(?<=[^\x00-\x7f] )|(?=[^\x00-\x7f]))"
_BY_WORD = re.compile(_BESIDE_CHINESE)
_BY_CHARACTER = re.compile(rf"{_BESIDE_CHINESE}|(?<!\S\S) (?!\S\S)")
_CHINESE = re.compile(f"[{HAN}]")
_ENGLISH_WORD = re.compile("[A-Za-z]{2}")


def joiner(sample: Iterable[str]) -> Callable[[str], str] | None:
    """None for ordinary text: subtitles use a space as a comma, and must keep it."""
    joints = [space for text in sample for space in _JOINT.findall(text)]
    spaced = joints.count(" ") / max(1, len(joints))
    if spaced < 0.35:
        return None
    pattern = _BY_CHARACTER if spaced > 0.95 else _BY_WORD

    def join(text: str) -> str:
        english = not _CHINESE.search(text) and _ENGLISH_WORD.search(text)
        return text if english else pattern.sub("", " ".join(text.split()))

    return join
