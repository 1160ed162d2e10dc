"""`backchat answers`."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import start, taught_answers
from engine.errors import BackchatError

if TYPE_CHECKING:
    from engine.queue.taught import Taught

answers = typer.Typer(help="The answers that were taught from the chat.", no_args_is_help=True)


def as_book(taught: Iterable["Taught"]) -> str:
    """In YAML, because a spreadsheet would run an answer that starts with `=`."""
    import yaml

    def quoted(text: str) -> str:
        return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf)

    return "".join(f"- question: {quoted(t.question)}  answer: {quoted(t.answer)}" for t in taught)


def _write_new(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except OSError as error:
        raise BackchatError(f"Cannot write {file} ({error.strerror}); name a new file") from None


@answers.command()
def export(
    file: Annotated[
        Path | None, Argument(help="A new .yaml file. By default, standard output.")
    ] = None,
    chat: Annotated[
        str | None, Option(help="Add what was taught in this group, as /id shows it.")
    ] = None,
) -> None:
    """Write what was taught for every chat as an answer book."""
    from engine.queue.taught import EVERYWHERE, holding_in

    if file and file.suffix.lower() not in (".yaml", ".yml"):
        raise BackchatError(f"The book is written as YAML, so name it {file.stem or 'book'}.yaml")
    taught = taught_answers(start())
    groups = sorted({each.room for each in taught} - {EVERYWHERE})
    advice = f"for what was taught in a group, add --chat {' or '.join(groups)}" if groups else ""
    if chat is not None and chat not in groups:
        raise BackchatError(f"Nothing was taught in {chat}; {advice or 'leave --chat out'}")
    if not (chosen := holding_in(taught, chat or EVERYWHERE)):
        raise BackchatError(f"Nothing was taught for every chat; {advice or 'see /teach'}")
    if file:
        _write_new(file, as_book(chosen))
    else:
        typer.echo(as_book(chosen), nl=False)
    left_out = f"; {advice}" if advice and chat is None else ""
    typer.echo(f"Exported {len(chosen):,} taught answer(s){left_out}", err=True)
