"""`backchat prepare`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import AsJson


def prepare(
    files: Annotated[list[Path], Argument(help="Corpus files, folders or zip archives.")],
    out: Annotated[Path, Option(help="The folder to write to.")],
    format: Annotated[str | None, Option(help="The files' format, if it is misjudged.")] = None,
    encoding: Annotated[str | None, Option(help="The files' encoding, such as gbk.")] = None,
    speaker: Annotated[str | None, Option(help="Learn only this person's replies.")] = None,
    keep_contacts: Annotated[
        bool, Option("--keep-contacts", help="Keep e-mail addresses, phone numbers and links.")
    ] = False,
    reply_cap: Annotated[
        int | None, Option(min=1, help="How often one reply may be learned.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Clean a corpus and split it for training, validation and testing."""
    from training.data import corpus
    from training.data.cleaning import PrepareOptions
    from training.data.folder import CONSENT

    report = corpus.prepare(
        files, out, PrepareOptions(format, encoding, speaker, keep_contacts, reply_cap)
    )
    if as_json:
        typer.echo(json.dumps(report.as_json(), ensure_ascii=False))
    else:
        typer.echo("\n".join(report.lines()))
        typer.echo(f"Train on it: backchat train {shlex.quote(str(out))} --name mine")
    if report.private:
        typer.echo(CONSENT, err=as_json)
