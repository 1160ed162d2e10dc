"""What other programs leave in text: HTML, chat bots' template codes, and wrong decodings."""

import html
import re
from collections import Counter
from functools import partial

from engine.text.language import HAN

_INLINE = "a|b|i|u|s|em|strong|span|font|small|big|sub|sup|code|mark|strike|del|ins|img"
_BLOCK = "br|hr|p|div|li|ul|ol|h[1-6]|table|tbody|tr|td|th|pre|blockquote|center|html|body"
_ATTRIBUTES = r"(?:\s+[\w-]+\s*=[^<>]{0,500})?\s*/?>"
_TAG = re.compile(rf"</?(?:{_INLINE}|(?P<block>{_BLOCK})){_ATTRIBUTES}", re.IGNORECASE)
# An opening tag alone may be what the sentence is about.
_SURELY_HTML = re.compile(rf"</(?:{_INLINE}|{_BLOCK})>|<(?:br|hr|img|p){_ATTRIBUTES}", re.I)
_ENTITY = re.compile(r"&(?:amp;)*(?:[a-zA-Z]{2,8}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
_CODE = re.compile(
    r"\{(?:(?P<block>br)|r[+-]|(?:face|img|image|pic|emoji|at|sound|voice)[:=][^{}]{0,200}"
    r"|c?qname|myname|nick(?:name)?)\}|\[(?:CQ|mirai):[^\[\]]{1,500}\]|\[em\]e\d+\[/em\]"
    rf"|(?<=[{HAN}])\{{name\}}|\{{name\}}(?=[{HAN}])",
    re.IGNORECASE,
)

_FOLLOWER = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
"""A later byte of a UTF-8 character, read as Latin-1 or as Windows-1252."""
_AS_LATIN = re.compile(
    f"[ÂÃ]{_FOLLOWER}(?<![”’…])|â[€\x80]|ð[Ÿ\x9f]|[ã-éï](?!\xa0»|…[”’]|[”’]…){_FOLLOWER}{{2}}"
    f"|(?:[ÐÑØÙÎ]{_FOLLOWER}){{2}}"
)
_CHINESE = re.compile(f"[{HAN}]")


def _gap(match: re.Match[str]) -> str:
    return " " if match["block"] else ""


def _character(entity: re.Match[str], removed: Counter[str]) -> str:
    character = html.unescape(html.unescape(entity[0]))
    removed["HTML entities"] += character != entity[0]
    return character


def without_markup(text: str, removed: Counter[str]) -> str:
    if "<" in text and _SURELY_HTML.search(text):
        text, count = _TAG.subn(_gap, text)
        removed["HTML tags"] += count
    if "&" in text:
        text = _ENTITY.sub(partial(_character, removed=removed), text)
    if ("{" in text or "[" in text) and _CODE.search(text):
        text, count = _CODE.subn(_gap, text)
        removed["template codes"] += count
    return text


def is_encoded_twice(text: str) -> bool:
    """Whether this is UTF-8 that was read as Windows-1252 or as GBK."""
    if text.isascii():
        return False
    if _AS_LATIN.search(text):
        return True
    again = text.encode("gb18030", "ignore").decode(errors="replace")
    chinese = len(_CHINESE.findall(again))
    return chinese >= 2 and chinese >= 3 * again.count("\ufffd")
