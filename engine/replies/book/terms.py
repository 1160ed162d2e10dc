"""Turns a sentence into a bag of weighted terms.

The weights come from word lists, not from counts: a book of five questions is too small to show
that "the" matters less than "password".
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from engine.text.language import HAN, fold, words
from engine.text.split import can_segment, segment

_HAN = re.compile(f"[{HAN}]")
_FILLER_WEIGHT, _GRAMMAR_WEIGHT, _PAIR_WEIGHT = 0.1, 0.35, 0.15


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FILLER = _set("""
    a an the please pls plz kindly hi hello hey oh ah um uh hmm well ok okay so just really very
    actually quite pretty super totally even ever exactly honestly some any there wait btw
    的 地 得 了 吗 嘛 么 呢 吧 啊 呀 哦 哟 啦 哈 嗯 呐 哇 喔 噢 咯 嘞 请 请问 一下 一个 个
    很 真 真的 真是 太 挺 非常 十分 特别 超级 超 到底 究竟 其实 就 都 也 还
    那 那么 这么 一点 有点 点 些 一些
""")
_GRAMMAR = _set("""
    i you my your we our it its this that these those be do have can will shall should may might
    must to of for in at with about from by as and or but if then than too also now today what
    which how when where who why not tell know want like need get got go going think feel let am
    wonder wondering thanks something anything right much more
    我 你 我们 你们 咱们 这 这个 那个 是 有 在 会 能 可以 能够 要 想 想要 应该 该 需要 和 跟 与 同
    给 对 把 被 让 为 来 去 过 着 说 告诉 知道 觉得 感觉 认为 现在 今天 什么 怎么 怎么样 哪 哪里
    哪个 谁 为什么 多少 几 不 还是 或者 但是 如果 好 下 问 帮 才 人
""")
_SPELLINGS = {
    variant: standard.split()
    for standard, variants in {
        "be": "is are am was were been being r",
        "do": "does did",
        "have": "has had",
        "can": "could",
        "will": "would",
        "i": "me",
        "you": "u ya",
        "your": "ur",
        "we": "us",
        "who": "whom",
        "i be": "im",
        "i have": "ive",
        "you be": "youre",
        "what be": "whats",
        "who be": "whos",
        "that be": "thats",
        "where be": "wheres",
        "can not": "can't cant cannot couldnt",
        "will not": "won't wont wouldnt",
        "do not": "dont doesnt didnt",
        "be not": "ain't aint isnt arent wasnt",
        "not": "never no",
        "want to": "wanna",
        "going to": "gonna",
        "你": "您",
        "我": "俺",
        "什么": "啥",
        "怎么": "如何 怎样 咋",
        "哪里": "哪儿 哪",
        "为什么": "为啥 为何",
        "能": "可以 能够",
        "不": "没 没有 别 未 勿 甭",
        "在 哪里": "在哪 在哪儿",
        "不 是": "不是",
        "不 能": "不能 无法",
        "不 会": "不会",
        "不 要": "不要 不用",
        "不 想": "不想",
    }.items()
    for variant in variants.split()
}
_CLITICS = {"n't": "not", "'re": "be", "'m": "be", "'s": "be", "'ve": "have", "'ll": "will"}
_CLITIC = re.compile(r"(.+?)(n't|'re|'m|'s|'ve|'ll|'d)")
# 是不是 and 有没有 ask; they do not deny.
_A_NOT_A = re.compile(rf"([{HAN}]{{1,2}})[不没](?=\1)|(?<=是)否|(?<=能)否")
_PREAMBLE = re.compile(
    r"\b(?:(?:can|could|would|will) you (?:please )?)?(?:tell me|let me know)\b"
    r"|\bdo you know(?= wh| how| if)|\bi(?: want| need| would like|['’]d like) to know\b"
    r"|\bi (?:wonder|was wondering)\b|\b(?:may|can) i ask\b|\bexcuse me\b|\bbe honest\b"
    r"|(?:你?(?:能|可以))?告诉我|我?想(?:知道|问问|问)|你?说说看|^[你您]好(?=[ ,!]|请问)"
)
_WHAT_TIME = re.compile(r"\bwhat time\b(?! is it)|什么时候|啥时候|什么时间|何时|几点(?!了)")
_ASKING = {
    **{word: word for word in ("when", "where", "who", "why", "how")},
    "哪里": "where",
    "谁": "who",
    "为什么": "why",
    "怎么": "how",
}
_PERSONS = {
    **dict.fromkeys(_set("i my 我"), "i"),
    **dict.fromkeys(_set("you your 你 你们"), "you"),
    **dict.fromkeys(_set("he she they him her them his their 他 她 他们 她们"), "other"),
}


@dataclass(frozen=True, slots=True)
class Bag:
    weights: dict[str, float]
    total: float
    topic: frozenset[str]
    """The terms that say what the sentence is about: stems, and characters of Chinese words."""
    negated: bool
    asks: frozenset[str]
    """Which of when, where, who, why and how it asks."""
    persons: tuple[str, ...]
    """Which of "i", "you" and "other" it speaks of, in order of first mention."""

    def weight(self, terms: Iterable[str]) -> float:
        return sum(self.weights[term] for term in terms)

    def contradicts(self, other: "Bag") -> bool:
        """Whether the two differ in a way that no number of shared words makes up for."""
        mine, theirs = set(self.persons), set(other.persons)
        return (
            self.negated != other.negated
            or bool(self.asks and other.asks and self.asks.isdisjoint(other.asks))
            or bool(mine and theirs and mine.isdisjoint(theirs))
            or ("other" in mine) != ("other" in theirs)
            or (mine == theirs and self.persons != other.persons)  # I love you; you love me
        )


def has_chinese(text: str) -> bool:
    return _HAN.search(text) is not None


def letters(text: str) -> str:
    """The text without case, spacing and punctuation, unless that is all it has."""
    folded = fold(text)
    # 1.5 is not 15.
    return "".join(re.findall(r"[^\W_]|(?<=\d)[.:/](?=\d)", folded)) or folded


def _words(text: str) -> list[str]:
    text = _WHAT_TIME.sub(" when ", _A_NOT_A.sub("", fold(text)))
    if words(bare := _PREAMBLE.sub(" ", text)):
        text = bare
    if not (has_chinese(text) and can_segment()):
        return words(text)
    return [w for piece in segment(text) for w in ([piece] if has_chinese(piece) else words(piece))]


def _standard(word: str) -> list[str]:
    word = word.strip("'")
    if word not in _SPELLINGS and (parts := _CLITIC.fullmatch(word)):
        return [*_SPELLINGS.get(parts[1], [parts[1]]), _CLITICS.get(parts[2], "will")]
    return _SPELLINGS.get(word, [word] if word else [])


@functools.lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    import snowballstemmer  # a host that only trains may lack it

    # A stemmer holds state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def bag_of(text: str) -> Bag:
    spoken = [standard for word in _words(text) for standard in _standard(word)]
    weights: dict[str, float] = {}
    topic: set[str] = set()
    sequence = []
    for word in spoken:
        if word in _FILLER:
            weights[word] = _FILLER_WEIGHT
            continue
        if word in _GRAMMAR:
            weights[word] = _GRAMMAR_WEIGHT
        elif has_chinese(word):
            # Synonyms tend to share a character: 价格, 价钱.
            weights |= dict.fromkeys([word, *word], 0.4 if len(word) > 1 else 0.6)
            topic.update(word)
        else:
            word = _stem(word)
            weights[word] = 1.0
            topic.add(word)
        sequence.append(word)
    weights |= {f"{a} {b}": _PAIR_WEIGHT for a, b in pairwise(sequence)}
    return Bag(
        weights,
        sum(weights.values()),
        frozenset(topic),
        negated=any(word[0] == "不" or word == "not" for word in spoken),
        asks=frozenset(_ASKING[word] for word in spoken if word in _ASKING),
        persons=tuple(dict.fromkeys(_PERSONS[word] for word in spoken if word in _PERSONS)),
    )
