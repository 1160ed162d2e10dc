"""The `backchat` command. Heavy libraries load only inside the command that needs them."""

import io
import logging
import sys
from typing import Annotated

import typer

from backchat.cli.answers import answers
from backchat.cli.backup import backup, restore
from backchat.cli.evaluate import eval_
from backchat.cli.models import models
from backchat.cli.options import advice_for
from backchat.cli.prepare import prepare
from backchat.cli.reply import reply
from backchat.cli.run import chat, doctor, platform_command, run, serve, worker
from backchat.cli.train import train
from backchat.cli.writer import writers
from bots.registry import platforms
from engine.backends.hardware import avoid_triton
from engine.errors import BackchatError

app = typer.Typer(
    help="A chat bot that you train and run yourself, in English and Chinese.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(run)
app.command()(chat)
app.command()(serve)
for spec in platforms().values():
    app.command(spec.name, help=f"Run only the {spec.name.title()} bot, over Redis.")(
        platform_command(spec)
    )
app.command()(worker)
app.command()(doctor)
app.command()(backup)
app.command()(restore)
app.command()(prepare)
app.command()(train)
app.command("eval")(eval_)
app.command()(reply)
app.add_typer(writers, name="writer")
app.add_typer(models, name="models")
app.add_typer(answers, name="answers")
log = logging.getLogger("backchat")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"backchat {version('backchat')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    avoid_triton()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="backchat")
    except (BackchatError, ModuleNotFoundError) as error:
        from engine.monitoring.logs import logs_json

        if not logs_json():
            sys.exit(advice_for(error))
        log.error("%s", advice_for(error))
        sys.exit(1)
    except Exception:
        # Through the log, whose formatter blanks out tokens and passwords.
        log.exception("backchat stopped on an unexpected error")
        sys.exit(1)
