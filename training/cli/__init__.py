"""The training package's commands. Heavy libraries load only inside them."""

import typer

from training.cli.evaluate import eval_
from training.cli.prepare import prepare
from training.cli.reply import reply
from training.cli.train import train
from training.cli.writer import writers

app = typer.Typer()
app.command()(prepare)
app.command()(train)
app.command("eval")(eval_)
app.command()(reply)
app.add_typer(writers, name="writer")
