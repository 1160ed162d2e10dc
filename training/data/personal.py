"""Shows what in some texts looks personal, for whoever is about to share a model."""

import re
from collections import Counter
from collections.abc import Iterable

from training.data.cleaning import without_contacts
from training.data.secrets.finder import SecretFinder

_DETAILS = {
    "names": re.compile(
        r"(?<=[a-z,] )(?!(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|God\b)[A-Z][a-z]{2,}|@\w{3}"
        r"|我叫|[小老阿][王李张刘陈杨黄赵吴周林孙马朱胡郭]|[王李张刘陈杨黄赵吴周林](?:总|老师|哥|姐"
        r"|医生)"
    ),
    "family, health, money or work": re.compile(
        r"\b(?:my (?:mum|mom|mother|dad|father|wife|husband|son|daughter|sister|brother|ex|boss"
        r"|boyfriend|girlfriend|doctor|therapist|birthday)|diagnos\w+|pregnant|medication|divorce"
        r"|salary|debt|mortgage|i (?:live|work) (?:in|at|for))\b"
        r"|我的?(?:妈|爸|老公|老婆|儿子|女儿|男朋友|女朋友|老板|生日|住在)|确诊|怀孕|吃药|离婚|工资"
        r"|欠款|房贷",
        re.IGNORECASE,
    ),
}


def looks_personal(texts: Iterable[str]) -> dict[str, list[str]]:
    """The distinct texts that look personal, under the name of what they hold."""
    found: dict[str, list[str]] = {"secrets": [], "contact details": []}
    for text in dict.fromkeys(texts):
        without_contacts(text, contacts := Counter[str]())
        if SecretFinder().find([text]):
            found["secrets"].append(text)
        elif contacts:
            found["contact details"].append(text)
        elif kind := next((kind for kind, sign in _DETAILS.items() if sign.search(text)), None):
            found.setdefault(kind, []).append(text)
    return {kind: texts for kind, texts in found.items() if texts}
