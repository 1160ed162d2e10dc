"""`backchat prepare`."""

import json
import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import AsJson, CorpusFormat, Encoding, KeepSecrets, Speaker


def prepare(
    files: Annotated[list[Path], Argument(help="Corpus files, folders or zip archives.")],
    out: Annotated[Path, Option(help="The folder to write to.")],
    corpus_format: CorpusFormat = None,
    encoding: Encoding = None,
    speaker: Speaker = None,
    keep_contacts: Annotated[
        bool, Option("--keep-contacts", help="Keep e-mail addresses, phone numbers and links.")
    ] = False,
    keep_secrets: KeepSecrets = False,
    reply_cap: Annotated[
        int | None, Option(min=1, help="How often one reply may be learned.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Clean a corpus and split it for training, validation and testing."""
    from training.data import corpus
    from training.data.cleaning import PrepareOptions

    # Stopped as by Ctrl-C, so that the unfinished folder is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = PrepareOptions(
        corpus_format, encoding, speaker, keep_contacts, reply_cap, keep_secrets=keep_secrets
    )
    report = corpus.prepare(files, out, options)
    if as_json:
        typer.echo(json.dumps(report.as_json(), ensure_ascii=False))
    else:
        typer.echo("\n".join(report.lines()))
        typer.echo(f"Train on it: backchat train {shlex.quote(str(out))} --name mine")
    if report.warning:
        typer.echo(report.warning, err=as_json)
