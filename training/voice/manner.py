"""How a person writes: their casing, punctuation, spelling and habits of speech."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from engine.text.language import HAN, Language

_ENDING = re.compile(r"[.。!！~～…]*$")
_SPELLINGS = [
    ("I don't know", "idk", "I dunno"),
    ("don't", "do not"),
    ("can't", "cannot"),
    ("I'm", "I am"),
    ("it's", "it is"),
    ("that's", "that is"),
    ("you're", "you are", "ur"),
    ("okay", "ok", "k"),
    ("all right", "alright"),
    ("yeah", "yea", "ya", "yep"),
    ("thanks", "thx", "ty"),
    ("really", "rly"),
    ("you", "u"),
    ("are", "r"),
]
_HABITS = [
    # What our lines have, what may stand in its place, and how to count each in a corpus.
    ("'", "’", r"\w'\w", r"\w’\w"),
    ("'", "", r"(?i)\b(i|don|can|that|didn)['’][mts]\b", r"(?i)\b(im|dont|cant|thats|didnt)\b"),
    ("，", ",", "，", f"[{HAN}],"),
    ("，", " ", "[，,]", f"[{HAN}] [{HAN}]"),
    ("？", "?", "？", rf"[{HAN}]\?"),
    ("！", "!", "！", f"[{HAN}]!"),
]
_RARE_MARK = 0.01  # of the replies; a mark in fewer is one that the person does not use
_SAMPLE = 3000
_MARKED = re.compile("<(.+?)>")
_USED_SHARE, _USED_COUNT = 0.002, 2  # of the replies, for a word to be one that the person uses
_HABIT_SHARE, _HABIT_COUNT = 0.015, 3
_DRESSED = 0.7
_HAS_OPENER = re.compile(r"Oh\b|\w{1,4}[,，]|[A-Za-z]+\W$")
_FACE = re.compile(
    r" ?(?:[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f?|\[\w{1,4}\]|[:;]-?[)DP3]|\^_?\^)$"
)


def unmarked(line: str) -> str:
    return _MARKED.sub(r"\1", line)


def _phrase(text: str) -> re.Pattern[str]:
    whole = r"\b{}\b(?!['’])" if text.isascii() else "{}"
    return re.compile(whole.format(text.replace("'", "['’]?")), re.IGNORECASE)


def _habits(found: Iterable[str], replies: int) -> list[str]:
    """The three commonest, if they are common."""
    least = max(_HABIT_COUNT, _HABIT_SHARE * replies)
    return [text for text, count in Counter(found).most_common(3) if count >= least]


class Manner:
    """Learned from someone's replies in one language. With none, it changes nothing."""

    def __init__(
        self,
        replies: Sequence[str],
        language: Language,
        before: Sequence[str],
        after: Sequence[str],
    ) -> None:
        """`before` and `after` are words that may open or close any line."""
        replies = replies[:: len(replies) // _SAMPLE + 1]
        self._text = text = "\n".join(replies)
        self._used = max(_USED_COUNT, _USED_SHARE * len(replies))
        opens = rf"(?im)^(?:{'|'.join(before)})(?:[,，] ?| (?-i:(?=[a-z{HAN}]))(?<![Ww]hy ))"
        closes = rf"(?im)(?:[,，] ?| |(?<=[{HAN}]))(?:{'|'.join(after)})(?=[.?!。？！]|$)"
        self._openers = _habits(re.findall(opens, text), len(replies))
        self._closers = _habits(re.findall(closes, text), len(replies))
        self._faces = _habits((face for r in replies for face in _FACE.findall(r)), len(replies))

        def count(pattern: str | re.Pattern[str]) -> int:
            return len(re.findall(pattern, text))

        self._spellings = [
            (_phrase(ways[0]), max(ways, key=lambda way: count(_phrase(way))))
            for ways in _SPELLINGS
        ]
        self._marks = [(ours, other) for ours, other, a, b in _HABITS if count(b) > count(a)]
        self._marks += [
            (mark, "")
            for marks in ("?？", ",，")
            for mark in marks
            if count(f"[{marks}]") < _RARE_MARK * len(replies) and mark != "，"
        ]
        statements = (reply for reply in replies if not reply.endswith(("?", "？")))
        endings = Counter(_ENDING.findall(reply[-4:])[0] for reply in statements)
        self._ending = max(endings, key=endings.__getitem__, default=".。"[language == "zh"])
        self._exclaims = count("[!！]") >= _RARE_MARK * len(replies)
        self._shouts = count("[A-Z]") > count("[a-z]")
        self._small_start = count("(?m)^[a-z]") > count("(?m)^[A-Z]")
        self._small_i = count(r"\bi\b") > count(r"\bI\b") or (
            self._small_start and not count(r"\bI\b")
        )

    def would_say(self, line: str) -> bool:
        """Whether the person uses each word that `line` has in <>."""
        uses = (len(_phrase(word).findall(self._text)) for word in _MARKED.findall(line))
        return all(count >= self._used for count in uses)

    def wording(self, line: str, grave: bool = False) -> str:
        """The line as they would write it. Most that are not grave get one of their habits."""
        line = unmarked(line)
        bare, rng = self._restyle(line), random.Random(line)
        dressed = [bare.rstrip(".。") + face for face in self._faces]
        for closer in self._closers:
            if closer.startswith((",", "，")) or line.endswith((".", "。")):
                dressed.append(self._restyle(line[:-1] + closer + line[-1]))
            else:
                dressed.append(bare + closer)
        if not _HAS_OPENER.match(line):
            small = line[0].lower() + line[1:]
            dressed += [self._restyle(opener + small) for opener in self._openers]
        return rng.choice(dressed) if dressed and not grave and rng.random() < _DRESSED else bare

    def _restyle(self, line: str) -> str:
        for ours, theirs in self._spellings:
            line = ours.sub(theirs, line)
        if line.endswith((".", "。") if self._exclaims else (".", "。", "!", "！")):
            line = line[:-1] + self._ending
        for ours_, theirs in self._marks:
            line = line.replace(ours_, theirs)
        case = str.lower if self._small_start else str.upper
        line = re.sub(r"(?:^|(?<=[.?!] ))[A-Za-z]", lambda start: case(start[0]), line)
        line = re.sub(r"\b[Ii](?=m?\b)", "i" if self._small_i else "I", line)
        return line.upper() if self._shouts else line
