"""Who says a speech of a novel, where the narration says so: `said Elizabeth`, `黛玉笑道：`."""

import re
from collections import Counter
from collections.abc import Iterable

from engine.text.language import HAN

_VERBS = (
    "said|says|asked|replied|answered|cried|exclaimed|added|continued|returned|observed|remarked"
    "|whispered|shouted|muttered|murmured|repeated|called|demanded|inquired|enquired|began|rejoined"
    "|resumed|declared|protested|suggested|agreed|sighed|laughed|snapped|growled|interrupted"
    "|explained|insisted|pleaded|retorted|yelled|told|went on|interposed|responded|admitted"
)
_TITLE = r"(?:(?:Mrs?|Ms|Dr|St)\.? )"
_NOT_NAMES = (
    "He|She|It|I|We|They|You|The|And|But|Then|So|When|As|At|After|Now|This|That|His|Her|Who|Yet"
    "|Here|There|Presently|Finally|Someone|Somebody|Nobody|Everyone"
)
_WORD = rf"(?!(?:{_NOT_NAMES})\b)[A-ZÀ-Ý][\w-]{{1,20}}"
_PERSON = rf"({_TITLE}?{_WORD}(?: {_WORD}){{0,2}}|(?<=[Tt]he ){_WORD})\b(?!['’]s|(?<=Mr)|(?<=Mrs))"
_ADVERB = r"(?:\w{2,20}ly |then |now |only |at last )?"
_AFTER = re.compile(
    rf"[\s,—-]{{0,3}}(?:{_ADVERB}(?!told)(?:{_VERBS}) (?:the |poor |old |little )?{_PERSON}"
    rf"|(?:the )?{_PERSON} {_ADVERB}(?:{_VERBS})\b)"
)
_BEFORE = re.compile(
    rf"(?:^|(?<!Mr)(?<!Mrs)[.!?,;] |\b(?:and|And|Then|then|but|But|when|[Tt]he) ){_PERSON}"
    rf"(?:,? (?!s?he |I |they |who )[a-z]+){{0,8}},? (?:{_VERBS})\b[\w ,]{{0,40}}[,:]$"
)

_MANNER = (
    "又|便|忙|因|也|就|才|方|乃|遂|却|只|都|还|连忙|急忙|一面|笑着|冷|大|微|含|陪|赔|点头|摇头|低声"
    "|轻声"
    "|小声|大声|悄悄|悄|接着|忽然|突然|听了|听说|笑|叹|哭|啐|骂|喝|劝|回|答|问|問|说|說|叫|喊|嚷|道"
)
_SAYS = "[道说說问問答曰喊叫]"
_OPENERS = re.compile(
    r"只见|只听得?|忽见|忽听|于是|这时|此时|那时|这里|当下|一时|谁知|原来|然后|不想|那|只有"
)
_SHORT_CLAUSE = re.compile(rf"([{HAN}]{{2,4}}?)(?:{_MANNER}|[对向對][{HAN}]{{1,4}}?)*{_SAYS}")
_NO_NAME = re.compile(
    rf"(?:{_MANNER}|[他她我你一不在向对和与把将见着了的是没自忽正先再口心拉指命看想听])(?<!大)"
    r"|.+[了着的地他她我你来去得说问见笑向]$|.[又便忙因也都还]"
)
_MISTER = re.compile(r"^mr\.? ", re.IGNORECASE)
_FORM_OF_ADDRESS = re.compile("夫人|先生|小姐|太太|姑娘|姨[娘妈]|老[师爷板]|奶奶|大人|丫头|婆子")
_CLAUSE_END = re.compile("[，,；]")
_SENTENCE_END = re.compile("[。！？”」]")
_TAG_AFTER = re.compile(rf"[^。！？“「：:]{{0,20}}{_SAYS}着?(?=[。，]|$)")
_ANNOUNCEMENT = re.compile(rf"(?<![{HAN}])([{HAN}]{{3,14}})(?:[：:]\s?[“「\"]|(?<={_SAYS})[。，])")


def _without_opener(clause: str) -> str:
    opener = _OPENERS.match(clause := clause.strip())
    return clause[opener.end() :] if opener else clause


def is_same_person(one: str, other: str) -> bool:
    """As 林黛玉 is 黛玉, Mr. Darcy is Darcy, and Elizabeth Bennet is Elizabeth."""
    short, long = sorted(
        (_MISTER.sub("", name.strip()).casefold() for name in (one, other)), key=len
    )
    if long.isascii():
        return bool(short) and (short == long or long.startswith(f"{short} "))
    is_name = len(short) > 1 and not _FORM_OF_ADDRESS.fullmatch(short)
    return short == long or (is_name and len(long) - len(short) < 3 and long.endswith(short))


class Cast:
    """A novel's people. Chinese has no capitals, so names are learned from `某某道：`."""

    def __init__(self, paragraphs: Iterable[str]) -> None:
        counts = Counter[str]()
        for paragraph in paragraphs:
            for clause in _ANNOUNCEMENT.findall(paragraph):
                short = _SHORT_CLAUSE.fullmatch(_without_opener(clause))
                if short and not _NO_NAME.match(short[1]):
                    counts[short[1]] += 1
        # In a long book, what comes once is seldom a name; nor is a commoner name with a verb.
        least = 2 if counts.total() > 300 else 1
        self._names: dict[str, str] = {}
        for name, count in counts.most_common():
            forms = [known for known in self._names if name in known or known in name]
            if same := [known for known in forms if is_same_person(name, known)]:
                self._names[name] = self._names[same[0]]
            elif count >= least and not any(name.startswith(known) for known in forms):
                self._names[name] = name

    def _subject(self, sentence: str) -> str:
        """The name that opens the last clause that has one."""
        for clause in map(_without_opener, reversed(_CLAUSE_END.split(sentence))):
            if clause.startswith(("他", "她")):
                break
            for length in (4, 3, 2):
                if name := self._names.get(clause[:length]):
                    return (
                        "" if clause[length:].startswith(("的", "家的", "等", "和", "与")) else name
                    )
            if (short := _SHORT_CLAUSE.fullmatch(clause)) and not _NO_NAME.match(short[1]):
                break  # somebody who is not known
        return ""

    def speaker(self, before: str, after: str, announced: bool) -> str:
        """From the narration on either side of a speech; empty where that names nobody."""
        if announced:
            return self._subject(_SENTENCE_END.split(before)[-1])
        if english := _AFTER.match(after) or _BEFORE.search(before[-150:]):
            return english[english.lastindex or 0]
        return self._subject(tag[0]) if (tag := _TAG_AFTER.match(after)) else ""
