"""Normalises one turn's text, and takes contact details out of it."""

import re
import unicodedata
from collections import Counter

# What Excel makes of a line that starts with "-" or "=".
SPREADSHEET_ERRORS = frozenset(["#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#N/A", "#ERROR!"])

# The joiners U+200C and U+200D stay: emoji and some scripts need them.
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|"  # a terminal's colours
    "[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
_HALF_PAIR = re.compile("[\ud800-\udfff]")
UNDECODABLE = "\ufffd"

_TO_LINK_END = r"(?:[!#-;=?-~]*[\w/#=&%+~-])?"
_DOMAINS = "com|org|net|edu|gov|info|io|cn|co\\.uk"
_PHONES = [
    r"\+ ?\d(?:[ ().-]{0,2}\d){7,14}",
    r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"(?:86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",
    r"\(?0[1-9](?:[ ().-]{0,2}\d){7,10}",
    r"\d{3,4}-(?!\d\d00|19\d\d|20\d\d)\d{4}",  # but not 500-1000 or 1914-1918
    r"(?!\d*(?P<digit>\d)(?P=digit){4})\d{9,18}",  # but not 1000000000 or 2333333333
]
_DATE = r"\d\d[.-]\d\d[.-](?:19|20)\d\d"
_CONTACTS = re.compile(
    r"(?P<emails>(?<![\w.+%-])[\w.+%-]+[@＠][\w-]+(?:\.[\w-]+)*\.[a-z]{2,})"
    rf"|(?P<links>(?:(?:https?|ftp|tg)://|\bwww\.|\b(?:t\.me|wa\.me|bit\.ly|youtu\.be|discord\.gg)/"
    rf"|(?<![\w.-])(?:[\w-]+\.)+(?-i:{_DOMAINS})\b(?=[/?:]\w|[^\w]|$)){_TO_LINK_END})"
    rf"|(?P<phones>(?<![\d$£€¥￥])(?<!\d[.,])(?!{_DATE})(?:{'|'.join(_PHONES)})(?!\d))",
    re.ASCII | re.IGNORECASE,
)
# Most turns fail this test, which takes a fraction of the time.
_MAYBE_CONTACT = re.compile(r"[@＠0-9:.](?:(?<=[@＠])|(?<=\.)\w|//|(?<=[0-9])[0-9 ().-]{6})")
_NAMES = {"emails": "e-mail addresses", "links": "links", "phones": "phone numbers"}


def normalise(text: str) -> str:
    """NFC, because NFKC would turn Chinese punctuation into ASCII."""
    if not text.isprintable():
        text = _HALF_PAIR.sub(UNDECODABLE, _INVISIBLE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", text).split())


def without_contacts(text: str, removed: Counter[str]) -> str:
    def remove(match: re.Match[str]) -> str:
        removed[_NAMES[str(match.lastgroup)]] += 1
        return " "

    if not _MAYBE_CONTACT.search(text):
        return text
    return " ".join(_CONTACTS.sub(remove, text).split())
