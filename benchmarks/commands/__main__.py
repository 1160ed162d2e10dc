"""`python -m benchmarks.commands [PART...]`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.commands.bench import HEADING, Bench
from benchmarks.commands.parts import PARTS


def main(
    parts: Annotated[list[str] | None, Argument(help=f"Some of: {' '.join(PARTS)}.")] = None,
    device: str = "cpu",
    scale: Annotated[float, Option(min=0, help="Of the large inputs; 0 leaves them out.")] = 1,
    seconds: Annotated[float, Option(min=0, help="Of each recipe's steps.")] = 3,
) -> None:
    """Time each command on generated text, with its wall time, processor time and peak memory."""
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"there is no part {min(unknown)!r}; choose {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), device, scale, seconds)
        typer.echo(HEADING)
        for name in parts or PARTS:
            PARTS[name](bench)


if __name__ == "__main__":
    typer.run(main)
