"""`backchat backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from backchat.cli.options import start

File = Annotated[Path, typer.Argument(help="Such as backup.zip.")]


def backup(file: File) -> None:
    """Save the checkpoints, history and choices in one file. The bot may keep running."""
    from backchat.backup import back_up

    settings = start()
    back_up(settings.home, file)
    apart = "Redis's data, your .env" if settings.redis_url else "Your .env"
    typer.echo(f"Saved {settings.home} as {file}. {apart} and your book file are not in it.")


def restore(file: File) -> None:
    """Put a backup into an empty BACKCHAT_HOME."""
    from backchat.backup import restore as unpack

    home = start().home
    unpack(file, home)
    typer.echo(f"Restored {file} to {home}.")
