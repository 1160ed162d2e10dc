"""CSV and TSV pairs. Unlike in an answer book, a broken row is skipped and the rest is read."""

from collections.abc import Iterator

from engine.errors import BackchatError
from engine.text.files import LineError
from engine.text.tables import find_layout
from training.data.dialogues import Dialogue
from training.data.readers.source import Item, Source, mostly
from training.data.readers.turns import kind_of


def recognises(source: Source) -> bool:
    return source.suffix in (".csv", ".tsv")


def looks_tabbed(source: Source) -> bool:
    return mostly(["\t" in line for line in source.first_lines])


def read(source: Source) -> Iterator[Item]:
    try:
        layout = find_layout(source.head, kind_of)
        for number, cells in layout.rows(source.lines()):
            if cells is None:
                yield source.broken(number, "its quotes do not match")
            elif any(cells[layout.width :]):
                yield source.broken(number, f"it has more than {layout.width} cells")
            elif not (question := " ".join([cells[i] for i in layout.questions]).strip()):
                yield source.broken(number, "it has no question")
            elif not cells[layout.answer]:
                yield source.broken(number, "it has no answer")
            else:
                yield Dialogue((question, cells[layout.answer]), (1,))
    except LineError as error:
        raise BackchatError(f"{source}, {error}") from None
