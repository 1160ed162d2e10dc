"""Reads a book written in YAML. It stops at nodes, so `yes`, `10:30` and `007` stay text."""

from collections.abc import Iterator

import yaml

from engine.replies.book.entry import BookRow
from engine.text.files import LineError
from engine.text.tables import column_kind

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEEPEST = 10
_SHAPE = "write each entry as '- question: ...' with 'answer: ...' below it"


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _compose(text: str) -> yaml.Node | None:
    try:
        depth = 0
        # The composer recurses in C, where endless nesting would crash the process.
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST and event.start_mark:
                raise LineError(event.start_mark.line + 1, f"nested too deeply; {_SHAPE}")
        root: yaml.Node | None = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        unclosed = "scanning" in (error.context or "") or "flow" in (error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        raise LineError(
            mark.line + 1 if mark else 1,
            f"not valid YAML ({error.problem}); indent with spaces, and put text that holds "
            "': ' or starts with a symbol in double quotes",
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.partition(chr(error.character))[0].count("\n") + 1
        raise LineError(
            line, f"holds the control character {error.character:#x}; delete it"
        ) from None
    return root


def _text(node: yaml.Node, kind: str, lines: list[str]) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise LineError(
            _line(node), f"the {kind} is not one piece of text; put it in double quotes"
        )
    end = node.end_mark
    rest = lines[end.line][end.column :].lstrip() if end.line < len(lines) else ""
    # YAML would silently cut "We are #1" down to "We are".
    if not node.style and rest.startswith("#") and rest[1:2].isascii() and rest[1:2].isalnum():
        raise LineError(
            end.line + 1,
            f"'#' cuts the {kind} short; put it in double quotes, or start a comment with '# '",
        )
    return str(node.value)


def _rows(questions: yaml.Node, answer: yaml.Node, lines: list[str]) -> Iterator[BookRow]:
    phrasings = questions.value if isinstance(questions, yaml.SequenceNode) else [questions]
    if not phrasings:
        raise LineError(_line(questions), "the list of questions is empty; add one")
    reply = _text(answer, "answer", lines)
    for node in phrasings:
        yield _line(node), _text(node, "question", lines), reply


def _entry(node: yaml.Node, lines: list[str]) -> Iterator[BookRow]:
    if not isinstance(node, yaml.MappingNode):
        raise LineError(_line(node), f"this is not an entry; {_SHAPE}")
    fields: dict[str, yaml.Node] = {}
    for key, value in node.value:
        name = _text(key, "key", lines)
        if (kind := column_kind(name)) is None:
            raise LineError(_line(key), f"unknown key {name[:40]!r}; {_SHAPE}")
        if kind in fields:
            raise LineError(_line(key), f"a second {kind} in one entry; start each entry with '- '")
        fields[kind] = value
    for kind in ("question", "answer"):
        if kind not in fields:
            raise LineError(_line(node), f"this entry has no {kind}; {_SHAPE}")
    return _rows(fields["question"], fields["answer"], lines)


def yaml_rows(text: str) -> Iterator[BookRow]:
    root, lines = _compose(text), text.split("\n")
    if isinstance(root, yaml.SequenceNode):
        for node in root.value:
            yield from _entry(node, lines)
    elif root is not None:
        raise LineError(_line(root), f"the book is not a list; {_SHAPE}")
