"""A neutral reply that suits the form of a message, for when nothing better is known."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from engine.text.language import language_of, last_language

_LINES = tomllib.loads(Path(__file__).with_name("unsure_lines.toml").read_text("utf-8"))
_QUESTION = re.compile(
    r"[?？]\W*$|^(wh(at|ere|en|o|y|ich)|how)('?s\b| (is|are|do|does|did|can|should|much|many)\b)"
    r"|^(do|does|did|can|could|would|will|should|is|are|have) (you|u|i|we|it|there)\b"
    r"|[吗嗎]\W*$|你呢|(?<![没沒不])(什么|什麼|怎么|怎麼|为啥|是谁|哪)(?![都也怕])|(?P<verb>.)不(?P=verb)",
    re.IGNORECASE,
)
_OPEN = re.compile(
    r"\b(wh(at|ere|en|o|y|ich|ose)|how)s?\b|什么|什麼|怎么|怎麼|怎样|怎樣|[啥谁誰哪几幾何咋]|多[少大久]|呢$",
    re.IGNORECASE,
)
_YES_NO = re.compile(
    r"^\W*(do|does|did|can|could|would|will|should|is|are|was|were|have|has)(n'?t)?\b|[吗嗎]\W*$",
    re.IGNORECASE,
)
_UNMARKED = re.compile(
    r"\b(wh(at|ere|en|o|y)|how) (r|u|you|time|long|old|come|(do|should|can) (i|we|you|u))\b"
    r"|^((so|and|but|ok) (wh(at|ere|o|y)|how)|r u|wanna|u |you (want|wanna|coming))"
    r"|(?<![没沒不])(啥|咋|[几幾][点點个個岁歲]|多少)(?![都也])|了没$",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    r"^(\w+, )?((ok(ay)?|now|then|just|and|so|but) )?(please|pls|let'?s|don'?t (?!know|think|have)"
    r"|do not|go|come|get|take|give|tell|put|make|keep|stop|stay|wait|listen|leave|bring|send|call"
    r"|try|hold|help|sit|be|forget|let|show|find|remember|meet|pick|grab|text|shut|turn|open)\b"
    r"|\b(you|u|we)('d| had)? (should|must|need to|have to|gotta|better|ought to)\b"
    r"|\bi (want|need) (you|u) to\b|\bplease\W*$"
    r"|^(你们?|咱们|我们)?[也就先且]?(快|别|不要|不许|请|记得|帮我|给我|去|来|只管)|[你咱].*[吧罢]\W*$",
    re.IGNORECASE,
)
_LEAVING = re.compile(
    r"\b((?<!say )(?<!said )(?<!saying )(good)?bye+( now| for now)?|(?<!a )good ?night|g[t2]g|ttyl"
    r"|cya|(gotta|got to) (go|run)|heading off|see (you|ya|u)( later| soon| tomorrow)?"
    r"|talk (later|soon)|have a good one)\s*([^\w\s]|$)|(^|[,.!] )(night|later)\W*$"
    r"|(?<![说說])(再[见見]|拜拜|晚安|回聊|不聊了|先[走撤下睡]了)[啦了啊哈咯]?(\W|$)",
    re.IGNORECASE,
)
_LAST_CHARACTERS = 16  # of Chinese, which often has no marks between its sentences
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?=\w)")


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text[-200:]))


def is_leaving(text: str) -> bool:
    return bool(_LEAVING.search(text[-200:])) and not is_question(last_sentence(text))


def last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text[-200:].strip())[-1]


def form_of(text: str) -> str:
    """One of a voice's FORMS, by its last sentence, which is what a reply answers."""
    last = last_sentence(text)
    last = last.rpartition("，")[2][-_LAST_CHARACTERS:] if language_of(last) == "zh" else last
    unmarked = not last.endswith(tuple(".!。！")) and _UNMARKED.search(last)
    exclaims = last.endswith(tuple("!！。")) and not last.rstrip("!！").endswith(("?", "？"))
    if exclaims or not (unmarked or is_question(last)):
        return "request" if _REQUEST.search(last) else "remark"
    return "open" if _OPEN.search(last) and not _YES_NO.search(last) else "yes_no"


def lost_lines(turns: Sequence[str]) -> list[str]:
    return list(_LINES[last_language(turns) or "en"]["lost"])


def neutral_lines(turns: Sequence[str]) -> list[str]:
    asked = list(map(is_question, turns[-2:]))
    form = "question" if asked[-1] else "answer" if asked[0] else "remark"
    return list(_LINES[last_language(turns) or "en"]["leaving" if is_leaving(turns[-1]) else form])
