"""CSV, TSV and other separated text: a pair, a message or a whole dialogue in each row.

Unlike in an answer book, a broken row is skipped and the rest is read.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from engine.errors import BackchatError
from engine.text.files import LineError
from engine.text.tables import ADD_HEADER, TableLayout, find_layout
from training.data.dialogues import Dialogue
from training.data.readers import message_rows
from training.data.readers.message_rows import Columns
from training.data.readers.source import BrokenRow, Item, Skipped, Source, mostly
from training.data.readers.stamps import is_stamp
from training.data.readers.turns import BAD_REPLY, VERDICTS, kind_of

_SEPARATORS = "\t,;|"
_HEADER_WITHIN = 20
_TYPED_SEPARATOR = re.compile(
    r"(?<=[^\s|=#:-]) ?(?:\|{1,3}|｜|=>|={2,4}>?|-{1,2}>|→|#{2,4}|:{2,3}|-{4}|\+{3}\$\+{3}"
    r"|<sep>|\[SEP\]|<eos>|</s>|(?<= )/(?= )) ?(?=[^\s|=#:-])",
    re.IGNORECASE,
)
_BARE_COMMA = re.compile(r"[,;](?=[^\s\d])")
_TITLE_WORDS = {
    "question": "message user human customer client input source context prompt question query post"
    " request utterance trigger pattern frage pregunta 用户 客户 消息 输入 上句 上文 问题 提问",
    "answer": "reply response answer bot assistant agent output target completion antwort respuesta"
    " réponse 客服 机器人 输出 下句 下文 回复 回答 答案",
    "either": "text column col field sentence line turn first second content speaker person"
    " 文本 内容",
    "neither": "label category tag intent id emotion sentiment score class 标签 类别 序号 编号",
}
_TITLE_WORD = re.compile(r"[A-ZÀ-Ý]?[a-zß-ÿ]+|[A-Z]+|[^\W\d_]{2}")
_ROLE_LABEL = re.compile(r"(?:#+ ?)?([^\W\d]{1,9})\d* ?[:：] ?(?=\S)")
_MARKDOWN_RULE = re.compile(r"\|[-:| ]{3,999}\|")
_SHORT_NAME = re.compile(r"[A-Z][A-Za-z]+|[^\W\x00-\x7f]{2,3}")
_GOOD, _BAD = {"1", "1.0", "true"}, {"0", "0.0", "false"}
_SENTENCE_ENDS = tuple(".?!。？！…")

_Lines = Iterable[tuple[int, str]]


def _rows(lines: _Lines, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows. Quotes that never close are reported when the table is read."""
    try:
        rows = islice(TableLayout(separator, [], 0, 0).rows(lines), 300)
        return [(number, cells) for number, cells in rows if cells]
    except LineError:
        return []


def _head_lines(source: Source) -> list[tuple[int, str]]:
    return list(enumerate(source.head.split("\n")[:1000], 1))


def _message_header(head: _Lines) -> tuple[TableLayout, Columns] | None:
    for separator in _SEPARATORS:
        for line, titles in _rows(head, separator)[:_HEADER_WITHIN]:
            if columns := message_rows.by_titles(titles):
                return TableLayout(separator, [], 0, len(titles), (line, titles)), columns
            if {"question", "answer"} <= set(map(kind_of, titles)):
                return None
    return None


def is_from_wechat(source: Source) -> bool:
    found = "content" in source.head[:999].lower() or "is_sender" in source.head[:999]
    header = found and _message_header(_head_lines(source)[:3])
    return bool(header and header[1].is_wechat)


def recognises(source: Source) -> bool:
    if source.suffix in (".csv", ".tsv"):
        return True
    top = _head_lines(source)[:3]
    return bool(_message_header(top)) or any(
        {"question", "answer"} <= set(map(kind_of, cells))
        for separator in _SEPARATORS
        for _, cells in _rows(top, separator)
    )


def _nearly_all(flags: Sequence[bool]) -> bool:
    return len(flags) > 1 and sum(flags) >= 0.8 * len(flags)


def _has_typed_separator(source: Source) -> bool:
    lines = source.first_lines
    is_markdown = any(map(_MARKDOWN_RULE.fullmatch, lines[:_HEADER_WITHIN]))
    if source.suffix in (".csv", ".tsv") or "\t" in source.head or is_markdown:
        return False
    return _nearly_all([bool(_TYPED_SEPARATOR.search(line)) for line in lines])


def looks_separated(source: Source) -> bool:
    """In a file whose name does not say so. People put a space after a comma; programs do not."""
    lines = source.first_lines
    commas = [line.isascii() and len(_BARE_COMMA.findall(line)) == 1 for line in lines]
    tabs = mostly(["\t" in line for line in lines])
    return tabs or _has_typed_separator(source) or _nearly_all(commas)


def _title_kind(title: str) -> str | None:
    words = {word.lower() for word in _TITLE_WORD.findall(title[:40])}
    if title.endswith(_SENTENCE_ENDS) or len(words) > 3:
        return None
    kinds = [kind for kind, known in _TITLE_WORDS.items() if words & set(known.split())]
    return "answer" if "answer" in kinds else next(iter(kinds), None)


def _with_unknown_header(layout: TableLayout, rows: list[tuple[int, list[str]]]) -> TableLayout:
    """A first row is a header if its words are those of titles, or it alone has no sentences."""
    rows = [(number, cells) for number, cells in rows if any(cells[layout.answer :])]
    if layout.header:
        # Beside a column of messages, "user" holds who wrote them.
        named = [title.casefold() for title in layout.header[1]]
        said = [i for i, title in enumerate(named) if title in ("message", "text")]
        by_user = said and [named[i] for i in layout.questions] == ["user"]
        return replace(layout, questions=said[:1]) if by_user else layout
    if not rows:
        return layout
    (line, titles), places = rows[0], [*layout.questions, layout.answer]
    kinds = [_title_kind(titles[i]) for i in places]
    if "neither" in kinds and None not in kinds:
        raise LineError(line, f"these columns do not hold questions and answers; {ADD_HEADER}")
    ends = [[cells[i].endswith(_SENTENCE_ENDS) for i in places] for _, cells in rows]
    greets = any(message_rows.SPEECH.search(title) for title in titles)
    stands_out = len(rows) > 2 and not (greets or any(ends[0])) and all(map(all, ends[1:]))
    numbered = all(re.search(r"\d", cells[i]) for _, cells in rows[:3] for i in places)
    if not (stands_out or (all(kinds) and not (numbered and len(rows) > 1))):
        return layout
    if kinds == ["answer", "question"]:
        layout = replace(layout, questions=places[1:], answer=places[0])
    return replace(layout, header=(line, titles))


def _is_label(cells: Sequence[str]) -> bool:
    return mostly([cell.isdigit() or is_stamp(cell) for cell in cells])


def _holds_dialogues(rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows of more than two cells are common, and no column holds ids or labels."""
    filled = [[cell for cell in row if cell] for row in rows]
    long = [row for row in filled if len(row) > 2]
    if 4 * len(long) <= len(rows) or any(
        {"question", "answer"} <= {*map(kind_of, r)} for r in long
    ):
        return False
    columns = [*list(zip(*long, strict=False))[:3], [row[-1] for row in long]]
    repeats = any(len(column) > 5 and 3 * len(set(column)) <= len(column) for column in columns)
    varied = len(Counter(map(len, filled))) > 1
    spoken = all(
        mostly([cell.endswith(_SENTENCE_ENDS) or " " in cell for cell in c]) for c in columns
    )
    return not any(map(_is_label, columns)) and (varied or (spoken and not repeats))


def _cells(
    source: Source, layout: TableLayout, lines: _Lines
) -> Iterator[tuple[int, list[str]] | BrokenRow]:
    for number, cells in layout.rows(lines):
        if cells is None:
            yield source.broken(number, "its quotes do not match")
        elif layout.width and any(cells[layout.width :]):
            yield source.broken(number, f"it has more than {layout.width} cells")
        else:
            yield number, cells


def _verdict_column(layout: TableLayout, rows: list[tuple[int, list[str]]]) -> int | None:
    """A `label` that is only ever true or false says whether the reply is a right one."""
    line, titles = layout.header or (0, [])
    for place, title in enumerate(titles):
        if title.lower() in VERDICTS:
            found = {cells[place].lower() for number, cells in rows if number > line} - {""}
            return place if found & _GOOD and found <= _GOOD | _BAD else None
    return None


def _unlabelled(question: str, answer: str) -> tuple[str, str]:
    """Without `Q:` and `A:`, if it has both."""
    asks, answers = _ROLE_LABEL.match(question), _ROLE_LABEL.match(answer)
    if asks and answers and (kind_of(asks[1]), kind_of(answers[1])) == ("question", "answer"):
        return question[asks.end() :], answer[answers.end() :]
    return question, answer


def _check_columns(layout: TableLayout, rows: list[tuple[int, list[str]]]) -> None:
    """For a table without a header."""
    first, second = ([cells[i] for _, cells in rows] for i in (layout.questions[0], layout.answer))
    if len(rows) > 1 and _is_label(first):
        raise LineError(1, f"the first column holds numbers or times, not questions; {ADD_HEADER}")
    if all(map(_SHORT_NAME.fullmatch, second)) and message_rows.are_names(second, first):
        raise LineError(1, f"the second column holds names or labels, not answers; {ADD_HEADER}")


def _pairs(source: Source, head: list[tuple[int, str]], lines: _Lines) -> Iterator[Item]:
    found = find_layout("\n".join(line for _, line in head), kind_of)
    rows = [(n, cells + [""] * found.width) for n, cells in _rows(head, found.separator)]
    layout = _with_unknown_header(found, rows)
    if layout.header != found.header:
        yield Skipped("header rows")
    if not found.header:
        _check_columns(layout, rows)
    verdict = _verdict_column(layout, rows)
    for row in _cells(source, layout, lines):
        if isinstance(row, BrokenRow):
            yield row
        elif not (question := " ".join([row[1][i] for i in layout.questions]).strip()):
            yield source.broken(row[0], "it has no question")
        elif not (answer := row[1][layout.answer]):
            yield source.broken(row[0], "it has no answer")
        elif verdict is not None and row[1][verdict].lower() in _BAD:
            yield BAD_REPLY
        else:
            yield Dialogue(_unlabelled(question, answer), (1,))


def _without_header(head: _Lines) -> tuple[TableLayout, Columns] | None:
    for separator in _SEPARATORS:
        rows = _rows(head, separator)
        if columns := message_rows.by_content([cells for _, cells in rows]):
            # A first row whose "name" never speaks again holds titles that are not known.
            name, text = (columns.cell(rows[0][1] + [""] * 3, k) for k in ("speaker", "text"))
            again = any(name in cells for _, cells in rows[1:])
            titled = len(rows) > 3 and not again and not text.endswith(_SENTENCE_ENDS)
            header = rows[0] if titled else None
            return TableLayout(separator, [], 0, len(columns.places), header), columns
    return None


def _read(source: Source) -> Iterator[Item]:
    head = _head_lines(source)
    lines = (line for line in source.lines() if not _MARKDOWN_RULE.fullmatch(line[1]))
    if _has_typed_separator(source):
        head = [(n, _TYPED_SEPARATOR.sub("\t", line)) for n, line in head]
        lines = ((n, _TYPED_SEPARATOR.sub("\t", line)) for n, line in lines)
    tabbed = [cells for _, cells in _rows(head, "\t")]
    if found := _message_header(head) or _without_header(head):
        rows = _cells(source, found[0], lines)
        yield from message_rows.read(
            (r if isinstance(r, BrokenRow) else r[1] for r in rows), found[1]
        )
    elif _holds_dialogues(tabbed):
        for row in _cells(source, TableLayout("\t", [], 0, 0), lines):
            yield row if isinstance(row, BrokenRow) else Dialogue.of(row[1])
    else:
        yield from _pairs(source, head, lines)


def read(source: Source) -> Iterator[Item]:
    try:
        yield from _read(source)
    except LineError as error:
        other = ", or 'speaker' and 'text'" * str(error).endswith(ADD_HEADER)
        raise BackchatError(f"{source}, {error}{other}") from None
