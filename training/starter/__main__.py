"""Rebuilds the starter from `data/` and the base model: `python -m training.starter`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from engine.backends.device import keep_freed_memory, pick_device
from engine.checkpoints.catalog import STARTER, Catalog
from engine.errors import BackchatError
from training.starter.base_model import BASE, base_folder
from training.starter.rebuild import rebuild
from training.starter.talk import DATA, read_talk


def main(
    work: Annotated[Path, Option(help="Holds the finished steps.")] = Path("build/starter"),
    out: Annotated[Path | None, Option(help="In place of the package's own folder.")] = None,
    base: Annotated[Path | None, Option(help=f"A local copy of {BASE}.")] = None,
    data: Path = DATA,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    steps: Annotated[int | None, Option(min=1, help="Cut each run short, to rehearse.")] = None,
) -> None:
    """Rebuild the starter. After an interruption, the same command goes on."""
    keep_freed_memory()
    out = out or Catalog(work).folder(STARTER)
    try:
        talk, chosen = read_talk(data), pick_device(device)
        built = rebuild(talk, base_folder(base), work, chosen, typer.echo, steps)
    except BackchatError as error:
        sys.exit(str(error))
    shutil.copytree(built, out, dirs_exist_ok=True)
    typer.echo(f"The new starter is in {out}.")


if __name__ == "__main__":
    typer.run(main)
