"""`backchat train`."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from engine.cli import Device, start
from engine.errors import BackchatError

_PUBLISH_SECONDS = 3.0


def train(
    data: Annotated[list[Path], Argument(help="Dialogue files (JSON Lines) or prepared folders.")],
    name: Annotated[str, Option(help="The new checkpoint's name.")],
    recipe: Annotated[str, Option(help="A shipped recipe's name, or a TOML file.")] = "default",
    parent: Annotated[
        str | None,
        Option("--from", help="A checkpoint to fine-tune, or none. Small corpora get the starter."),
    ] = None,
    valid: Annotated[Path | None, Option(help="Validate on this file; split nothing off.")] = None,
    speaker: Annotated[str | None, Option(help="Learn only this person's replies.")] = None,
    minutes: Annotated[float | None, Option(help="Fit the whole run into this time.")] = None,
    device: Device = None,
) -> None:
    """Train a model on dialogues, and publish it as a checkpoint."""
    if minutes is not None and not minutes > 0:
        raise BackchatError("--minutes must be more than 0")
    deadline = time.monotonic() + 60 * (minutes or math.inf) - _PUBLISH_SECONDS
    settings = start()
    from engine.checkpoints.catalog import SCRATCH, STARTER, Catalog
    from training.corpus import count_pairs, gather
    from training.recipes import read_recipe
    from training.recipes.automatic import SMALL_CORPUS

    catalog = Catalog(settings.models)
    catalog.check_can_publish(name)
    sections, corpus = read_recipe(recipe), gather(data, valid, speaker)
    if parent is None and recipe == "default" and count_pairs(corpus.train) < SMALL_CORPUS:
        parent = STARTER
        typer.echo(
            f"With under {SMALL_CORPUS:,} pairs, training starts from the starter "
            "(--from none trains from scratch)."
        )

    from engine.device import pick_device
    from engine.text.blocklist import Blocklist
    from training import pipeline
    from training.display import describe, progress_bar

    parent = None if parent == SCRATCH else parent
    job = pipeline.Job(
        name, corpus, sections, parent, pick_device(device or settings.device), deadline
    )
    with progress_bar() as report:
        manifest = pipeline.train(
            job, catalog, Blocklist.load(settings.blocklist), typer.echo, report
        )
    typer.echo(f"Published {name} (validation: {describe(manifest.scores)}).")
    typer.echo(f"Talk to it: backchat chat --model {name}")
