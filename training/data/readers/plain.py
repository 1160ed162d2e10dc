"""Plain text: one turn a line, perhaps after a name; a blank line or a rule between dialogues."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, groupby

from engine.errors import BackchatError
from training.data.dialogues import Dialogue
from training.data.readers.message_rows import are_names
from training.data.readers.source import Item, Skipped, Source
from training.data.readers.stamps import DATE, DAY_LINE, STAMP, TIME
from training.data.readers.turns import attributed, kind_of

_NAME = r"[^\W\d][\w .'-]{0,24}?"
_BULLET = r"(?:\d{1,6}[.)、] ?|[*•>-] |#{1,4} )?"
_LABELS = [
    re.compile(
        rf"{_BULLET}\*{{0,2}}({_NAME})(?: ?[(（][^()（）]{{1,30}}[)）])?\** ?[:：](?!//)\**(.*)"
    ),
    re.compile(rf"[\[<【(]\|?({_NAME})\|?[\]>】)][:：]?(.*)"),
    re.compile(rf"({_NAME})(?:>+| [–—-]) (.*)"),
    re.compile(rf"{_BULLET}([QA问答]\d*)[.)、](.*)"),
    re.compile(rf"#{{1,4}} ({_NAME})()$"),
    re.compile(rf"({_NAME})「([^「」]*)」$"),
    re.compile(r"([^\s:：]{1,30}(?: [^\s:：]{1,20})?)(?:：|: )(.*)"),
]
_NUMBERED_ROLE = re.compile(r"([QA问答]|question|answer|问题|回答|答案) ?\d+", re.IGNORECASE)
_INLINE_ANSWER = re.compile(r"(?:(?<=\s)(?=A[:：])|(?<=[\s？。?])(?=答[:：]))")
_RULE = re.compile(
    r"(?:[=*_#~—+-] ?){3,}|[%$/|@=＝─━═-]{2,}|#{1,4} [^:：]{1,60}(?<![.?!。？！])"
    r"|[=*_#~—-]{2,} ?[^=*]{1,40}? ?[=*_#~—-]{2,}|<\|?(?:endoftext|start|end"
    r"|eod)\|?>"
    r"|#{0,4} ?[\[【]?(?:dialog(?:ue)?|conversation|example|scene|对话|场景) ?#?\d+[\]】]?[:：.]?",
    re.IGNORECASE,
)
_END_MARK = re.compile(
    r"([#$%&*+/=@|\\·•_-])\1?|</?\w{1,12}/?>|[<\[(【]?[|/]?(?:END|EO[A-Z]|SEP|完|结束)\|?[>\])】]?"
)
_LIST_MARK = re.compile(r"(?:\d{1,6}(?:[.)] |、)|[*•–—>+-] )(?=\S)")
_LINE_NUMBER = re.compile(r"\d{1,6}(?:[.)]? |、)(?=\S)")
_NOT_SPEECH = {
    "time stamps": re.compile(
        rf".{{0,300}}?{STAMP}|[\[(]?(?:{DATE}|{TIME})[\])]?(?:$|[\s,|-]+\S+\s?[:：|]|\t)"
        rf"|[\[(]{TIME}[\])]"
        r"|\[?1\d{9}(?:\d{3}|\.\d+)?[\]\s]|.{0,300}\d:\d\d:\d\d|(?:昨天|今天|Today"
        r"|Yesterday)\D{0,5}\d\d?:\d\d$"
        rf"|\d\d:\d\d(?::\d\d)? |.{{0,300}}[\[(]{TIME}[\])]|{DAY_LINE.pattern}$"
    ),
    "tags or code": re.compile(
        r"</?[a-zA-Z!?][^<>]*>(?:$|.*>$)|[{}\[\]],?$|\"\w+\": |\w+ ?= ?\S+$"
    ),
    "columns of numbers": re.compile(r"(?:\S+[ ,;])?(?:-?\d[\d.e-]{0,30}[ ,;]){2}-?\d[\d.e-]*"),
    "separators": re.compile(r"[^\t|]{1,999}(?:\t|\|| => | -> |\+\+\+\$|__eou__)"),
}
# People type these too, but not in nearly every line.
_NOT_IN_EVERY_LINE = {
    "time stamps": re.compile(r"\d[:：]\d\d|^\{\d+\}\{\d+\}"),
    "separators": re.compile(r"[=^\\¦§]|[$#@%&+;]{2}|__\w{1,12}__|<\|?/?\w{1,12}\|?>"),
    "labels": re.compile(r"^(?:@\w|[A-Za-z]{1,4}[_-]?\d+\b|\[/?[A-Z]{2,9}\])"),
}


def _is_rule(line: str) -> bool:
    """A line between dialogues. A heading is one too, unless it names a role."""
    return len(line) < 200 and bool(_RULE.fullmatch(line)) and not kind_of(line.lstrip("# "))


def _end_mark(source: Source) -> str | None:
    """A line such as `%` or `END`. It could be a turn, unless it comes again and again."""
    marks = Counter(filter(_END_MARK.fullmatch, source.first_lines)).most_common(1)
    return next((mark for mark, count in marks if count > 1), None)


def _content(source: Source) -> list[str]:
    mark = _end_mark(source)
    return [line for line in source.first_lines if line != mark and not _is_rule(line)]


def _role(name: str) -> str:
    numbered = _NUMBERED_ROLE.fullmatch(name)
    return numbered[1] if numbered else name.strip()


def label_of(source: Source) -> re.Pattern[str] | None:
    """A colon alone proves little: many lines must have a name, and names must recur."""
    lines = _content(source)
    for label in _LABELS:
        found = [match for line in lines if (match := label.match(line))]
        names = [_role(match[1]) for match in found]
        distinct = len(set(names))
        # After a name comes a new sentence; after a word such as "Note:", the same one goes on.
        roles = all(map(kind_of, names)) or (
            distinct == 2 and not any(m[2].strip()[:1].islower() or " " in m[1] for m in found)
        )
        if names and len(names) >= 0.8 * len(lines) and (distinct < len(names) or roles):
            return label
        # Turns of several lines.
        opens = roles and bool(names) and bool(label.match(lines[0]))
        if distinct > 1 and 5 * len(names) >= len(lines) and (2 * distinct <= len(names) or opens):
            return label
    return None


def _names_above(source: Source) -> re.Pattern[str] | None:
    """As in a script, where a name has a line of its own above each speech."""
    lines = _content(source)
    blocks = [block.strip().split("\n") for block in re.split(r"\n\s*\n", source.head)]
    speeches = [(block[0].strip(), block[-1]) for block in blocks if len(block) > 1]
    for said in (list(zip(lines[::2], lines[1::2], strict=False)), speeches):
        names, texts = [name for name, _ in said], [text for _, text in said]
        if len(names) > 3 and are_names(names, texts):
            return re.compile(f"({'|'.join(map(re.escape, set(names)))})()$")
    return None


def check(source: Source) -> None:
    """Refuses a file whose lines are plainly something other than turns."""
    label, content = label_of(source), set(_content(source))
    numbered = enumerate(map(str.strip, source.head.split("\n")), 1)
    lines = [(number, line) for number, line in numbered if line in content]
    signs = [
        (cause, pattern.match, 0.5 if label and cause != "time stamps" else 0.3, 2)
        for cause, pattern in _NOT_SPEECH.items()
    ]
    if not label:
        signs += [(cause, pattern.search, 0.65, 3) for cause, pattern in _NOT_IN_EVERY_LINE.items()]
    for cause, shows, share, fewest in signs:
        found = [number for number, line in lines if shows(line[:999])]
        if len(found) >= fewest and len(found) > share * len(lines):
            raise BackchatError(
                f"{source} is full of {cause} (as on line {found[0]}), in a layout that is not "
                "known; save it as a table with the columns speaker and text, or pass "
                "--format text to learn each line as it is"
            )


def _messages(lines: Iterable[str], label: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    speaker = ""
    for line in lines:
        for part in _INLINE_ANSWER.split(line, 1) if line[0] in "Q问" else [line]:
            if match := label.match(part):
                speaker, part = _role(match[1]), match[2]
            yield speaker, part.strip()


def _blocks(source: Source, blank_ends: bool) -> Iterator[list[str]]:
    lines = (line.strip() for _, line in source.lines() if blank_ends or line.strip())
    ends = ("", _end_mark(source))
    for filled, block in groupby(lines, lambda line: line not in ends and not _is_rule(line)):
        if filled:
            yield list(block)


def _blank_lines_end_dialogues(source: Source, label: re.Pattern[str]) -> bool:
    """They do not where one follows every turn."""
    blocks = groupby(map(str.strip, source.head.split("\n")), bool)
    return any(len(attributed(_messages(b, label)).turns) > 1 for filled, b in blocks if filled)


def read(source: Source) -> Iterator[Item]:
    if label := label_of(source) or _names_above(source):
        for block in _blocks(source, _blank_lines_end_dialogues(source, label)):
            said = list(dropwhile(lambda line: not label.match(line), block))
            yield from [Skipped("lines without a speaker")] * (len(block) - len(said))
            yield attributed(_messages(said, label))
    else:
        lines = _content(source)
        listed = (
            mark
            for mark, share, fewest in ((_LINE_NUMBER, 0.9, 3), (_LIST_MARK, 0.4, 1))
            if sum(bool(mark.match(line)) for line in lines) >= max(fewest, share * len(lines))
        )
        mark = next(listed, None) if len(lines) > 1 else None
        for block in _blocks(source, blank_ends=True):
            marks = (mark.match(line) if mark else None for line in block)
            yield Dialogue.of(t[m.end() :] if m else t for t, m in zip(block, marks, strict=True))
