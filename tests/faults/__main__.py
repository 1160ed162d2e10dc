"""The long runs: `python -m tests.faults --help`. Each exits with 1 if it finds a fault."""

import asyncio
import gc
import io
import shutil
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import tests.conftest  # noqa: F401 (keeps the run on loopback, and away from the user's settings)
from tests.faults import loads
from tests.faults.storm import storm
from tests.support import toy

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
Store = Annotated[Literal["redis", "sqlite"], Option()]


def _run(scenario, *arguments, **options):
    folder = Path(tempfile.mkdtemp(prefix="backchat-faults-"))
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        for name, voice in toy.VOICES.items():
            toy.train(folder / "home", name, toy.dialogues(voice, count=30))
    gc.set_threshold(100_000)  # the log only grows, and collecting would stall the stand-ins
    report = asyncio.run(scenario(folder, *arguments, **options))
    typer.echo(report)
    if report.faults:
        typer.echo(f"The logs and the store are in {folder}")
        raise typer.Exit(1)
    shutil.rmtree(folder)


@app.command("storm")
def storm_(
    store: Store = "redis",
    messages: int = 250_000,
    chats: int = 2000,
    rate: Annotated[float, Option(help="Messages a second.")] = 200,
    gap: Annotated[float, Option(help="Mean seconds between two faults of one part.")] = 10,
    silence: Annotated[float, Option(help="The longest that a call goes unanswered.")] = 60,
    burst_seconds: float = 0,
    seed: int = 0,
    fence: bool = True,
):
    """Traffic under kills, pauses, restarts, failovers, failing calls and checkpoint switches."""
    sizes = (messages, chats, rate, gap, silence)
    _run(storm, store, *sizes, seed, fence, burst_seconds=burst_seconds)


@app.command()
def overload(store: Store = "redis", messages: int = 48_000):
    """Ten times what the model can take, from one chat and then from many."""
    _run(loads.overload, store, messages, chats=200, bot_queue=1000)


@app.command()
def poison(store: Store = "redis"):
    """Messages that make the model raise an exception, or kill its process."""
    _run(loads.poison, store, fatal=3)


@app.command()
def scale(workers: int = 4):
    """Answers a second from workers whose model takes half a second for a batch."""
    _run(loads.scale, workers)


if __name__ == "__main__":
    app()
