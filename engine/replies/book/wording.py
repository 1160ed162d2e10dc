"""The form of a message: its sentences and clauses, a yes or a no, and the bot's name in it."""

import re
from functools import cache

from engine.replies.unsure import is_question
from engine.text.language import HAN, words

_MOST_PARTS, _FOLLOW_UP_WORDS = 8, 7
_SENTENCE_END = re.compile(
    r"(?<=[。！？；\n])(?![。！？])|(?<=[!?;])(?![!?;])|(?<=\w\w\.) (?<![DM]r\. )"
)
_ASKS = (
    r"(?:wh(?:at|ere|en|o|y|ich)|how|(?:do|does|can|could|is|are|will|should|may) "
    r"(?:you|u|i|we|it|there|the|my|your|\w+s)\b|any\b)"
)
_UNMARKED_QUESTION = re.compile(
    rf"^\W*(?:{_ASKS}|wh(?:at|ere|en|o)s\b|r u\b)"
    r"|有[没沒]有|多[少久]|[几幾][点點个個号號]|[不没沒呢么嘛]$",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    rf"(?:,? (?:and also|and|also|plus|but|oh and)|[,:]| -) (?={_ASKS})"
    rf"|(?<=[{HAN}])[，, ]+(?:还有就是|另外|还有[，, ])?(?=\S)|(?<=[吗嗎])(?=[{HAN}]{{3}})",
    re.IGNORECASE,
)
_FOLLOW_UP = re.compile(
    r"\W*(?:(?:ok|okay|oh|thanks)\W+)?"
    r"(?:(?:and )?(?:what|how) about|and|or|even|also|what if)\b(?P<en>.+)"
    r"|\W*(?:那[么麼]?|还有|還有)?(?P<zh>.+)呢\W*|\W*那[么麼]?(?P<then>.+)",
    re.IGNORECASE | re.DOTALL,
)
_NARROWS = re.compile(
    r"^(?:on|at|in|during|after|before)\b|\b(?:\w*days?|weekends?|tomorrow|tonight|christmas)\b"
    r"|[周週]|星期|[礼禮]拜|[今明后後]天|早上|晚上|[节節假]日|平[时時]",
    re.IGNORECASE,
)
_NO_SUBJECT = set(words("you u yourself yours then so that what 你您然后"))
_YES = (
    r"y(?:es+|eah?|ep|up|a|eh)?|sure|ok(?:ay)?|correct|exactly|right|indeed|i did|i do|uh.?huh"
    r"|that['’]?s (?:it|right|the one|what i meant)|that one|that|please|pls|thanks|thank you"
    r"|[是对對嗯恩好]+[的呀啊滴哒呢]*|[没沒][错錯]|就是?[这這][个個](?:意思)?|[谢謝]{2}|[👍✅👌]"
)
_NO = (
    r"no+|nope|nah|n|not (?:really|that|quite|exactly)|wrong|i didn['’]?t|thanks"
    r"|不是?的?|不[对對]|[没沒]有|[错錯]了|👎"
)
_YES_START = re.compile(rf"\s*(?:oh,? )?(?:(?:{_YES})(?![a-z'’])[^\w?？]*)+", re.IGNORECASE)
_ONLY_THANKS = re.compile(r"\W*(?:thanks|thank you|[谢謝]{2})\W*", re.IGNORECASE)
_ONLY_NO = re.compile(rf"(?:\W*(?:{_NO})(?![a-z]))+[啊呀哦]?\W*", re.IGNORECASE)
_SHORT = 60  # characters; no more is read for a yes, a no or a follow-up


def _parts(separator: re.Pattern[str], text: str) -> list[str]:
    parts = [part.strip() for part in separator.split(text) if words(part)]
    half = _MOST_PARTS // 2
    return parts if len(parts) <= _MOST_PARTS else parts[:half] + parts[-half:]


def sentences(text: str) -> list[str]:
    """Of very many, the first and the last."""
    return _parts(_SENTENCE_END, text)


def clauses(sentence: str) -> list[str]:
    """Cut where another question may start."""
    return _parts(_CLAUSE_END, sentence)


def is_asking(text: str) -> bool:
    return is_question(text) or bool(_UNMARKED_QUESTION.search(text[-200:]))


def follow_up(text: str) -> str | None:
    """What a short follow-up asks about: "on Sundays?" in "and on Sundays?"."""
    if len(text) > _SHORT or not (found := _FOLLOW_UP.fullmatch(text)):
        return None
    subject = found[found.lastgroup or 0].strip()
    said = words(subject)
    return subject if len(said) <= _FOLLOW_UP_WORDS and set(said) - _NO_SUBJECT else None


def narrows(subject: str) -> bool:
    """Whether a follow-up asks the same of a time or place, and not about another thing."""
    return bool(_NARROWS.search(subject))


def after_yes(text: str) -> str | None:
    """What follows a yes, which is mostly nothing; None if the text is no yes."""
    found = None if _ONLY_THANKS.fullmatch(text) else _YES_START.match(text[:_SHORT])
    if not found:
        return None
    rest = text[found.end() :]
    # "Right now?" and "是不是要预约" start as a yes does.
    return rest if not rest or found[0].rstrip()[-1] in ",.!，。！" else None


def is_no(text: str) -> bool:
    return (
        len(text) <= _SHORT and not _ONLY_THANKS.fullmatch(text) and bool(_ONLY_NO.fullmatch(text))
    )


@cache
def _called(name: str) -> re.Pattern[str]:
    name = re.escape(name)
    return re.compile(
        rf"^\W*(?:(?:hey|hi|hello|ok|yo|dear|你好|嗨|喂|请问|請問)\W*)?{name}(?![a-z0-9'’的])[\s,:!.?，：！。？、~-]*"
        rf"|[,，] ?{name}(?=[,，]|\W*$)|(?<=[?？!！.。吗嗎呢]) ?{name}\W*$"
        # With no comma before it, only as the operator spells it: a name may be a common word.
        rf"|(?<!\byou)(?<!\bis)(?<!\bname)(?<!\bcalled)(?<!\bthis) (?-i:{name})(?=\W*$)",
        re.IGNORECASE,
    )


def without_name(text: str, name: str) -> str:
    """The text less the bot's name, where that only addresses it and is not all."""
    rest = _called(name).sub("", text) if name else text
    return rest if words(rest) else text


def asks_name(text: str, name: str) -> bool:
    """Whether it is "Are you Bean?", which to the encoder is like "Are you tired?"."""
    pattern = rf"(?:are you|r u|is this|is your name|你[是叫]) ?{re.escape(name)}[吗嗎]?\W*"
    return bool(name and re.fullmatch(pattern, text, re.IGNORECASE))
