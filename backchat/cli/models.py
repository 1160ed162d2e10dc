"""`backchat models`."""

import json
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import AsJson, default_model, start, with_selector
from bots.registry import platforms
from engine.errors import BackchatError

if TYPE_CHECKING:
    from engine.checkpoints.catalog import Catalog
    from engine.settings import Settings

Name = Annotated[str, Argument(help="A checkpoint's name.")]
_SHOWN = 8

models = typer.Typer(
    help="List, inspect, choose, share, move and remove checkpoints.", no_args_is_help=True
)


def _catalog(settings: "Settings") -> "Catalog":
    from engine.checkpoints.catalog import Catalog

    return Catalog(settings.models)


@models.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the checkpoints; * marks the default."""
    settings = start()
    catalog, default = _catalog(settings), default_model(settings)
    rows, lines = [], []
    width = max(map(len, catalog.names()))
    for name in catalog.names():
        try:
            manifest = catalog.verified(name)
        except BackchatError as error:
            rows.append({"name": name, "problem": str(error)})
            about = str(error)
        else:
            rows.append({"name": name, **manifest.model_dump(mode="json")})
            about = (
                f"{manifest.created:%Y-%m-%d}  {manifest.parameters / 1e6:5.1f}M weights  "
                f"{manifest.pairs:>9,} pairs  {' '.join(manifest.languages)}"
                f"{'  private' if manifest.private else ''}"
            )
        lines.append(f"{'*' if name == default else ' '} {name:{width}}  {about}")
    listing = {"default": default, "models": rows}
    typer.echo(json.dumps(listing, ensure_ascii=False) if as_json else "\n".join(lines))


@models.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show a checkpoint's architecture, data and scores."""
    fields = {"name": name, **_catalog(start()).verified(name).model_dump(mode="json")}
    typer.echo(json.dumps(fields, ensure_ascii=False, indent=None if as_json else 2))


@models.command()
def use(name: Name) -> None:
    """Make a checkpoint the default, once every running worker has loaded it."""
    with_selector(start(), lambda selector: selector.set_default(name))
    typer.echo(f"The default is now {name}.")


@models.command()
def allow(
    name: Name, chat: Annotated[str, Argument(help="The chat, as /id shows it; or web.")]
) -> None:
    """Let a private checkpoint serve one chat, or the web page and API."""
    from engine.queue.calls import WEB

    settings = start()
    sha256 = _catalog(settings).manifest(name).weights_sha256
    if chat != WEB and not re.fullmatch(r"[a-z]+:\d+:-?\d+", chat):
        first = next(iter(platforms().values()))
        raise BackchatError(
            f"Name the chat as /id shows it there, like {first.name}:{first.example_room}; "
            f"or {WEB}, for `backchat serve`"
        )
    with_selector(settings, lambda selector: selector.allow(name, sha256, chat))
    if chat == WEB:
        typer.echo(f"Whoever can use the web page or the API can now choose {name}.")
    else:
        typer.echo(f"An admin can now send /model {name} in {chat}.")


@models.command()
def share(
    name: Name,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    everything: Annotated[bool, Option("--all", help="List all that looks personal.")] = False,
) -> None:
    """Show what looks personal in a private checkpoint, ask, and let it serve everyone."""
    settings = start()
    catalog = _catalog(settings)
    if not (manifest := catalog.verified(name)).private:
        typer.echo(f"{name} is not private.")
        return
    from engine.worker.model_cache import ModelCache
    from training.data.personal import looks_personal
    from training.voice.sharing import probed_replies, stored_replies

    model = ModelCache(settings, "cpu").load(name)
    stored, probed = stored_replies(model), probed_replies(model)
    # Texts are shown quoted, so that none can pass for a message or drive the terminal.
    typer.echo(f"{name} learned from {', '.join(map(repr, manifest.sources)) or 'unnamed data'}.")
    if stored:
        typer.echo(f"It holds {len(stored):,} replies, and may say any of them word for word.")
    typer.echo(f"Its decoder gave {len(probed)} answers to prying questions.")
    found = looks_personal([*stored, *probed])
    for kind, texts in found.items():
        shown = texts if everything else texts[:_SHOWN]
        more = f" (--all lists the other {len(texts) - len(shown):,})" if shown != texts else ""
        typer.echo("\n  ".join([f"{kind.capitalize()}: {len(texts):,}{more}", *map(repr, shown)]))
    if not found:
        typer.echo("Nothing in them looks personal.")
    typer.echo("This check misses things, and the model can repeat anything that it learned.")
    if not (yes or _confirmed(f"Let anyone talk to {name}?")):
        raise BackchatError(f"{name} stays private; to share it, answer y or add --yes")
    catalog.share(name)
    typer.echo(f"Shared {name}. Make it the default: backchat models use {name}")


def _confirmed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # such as in a script, where nobody can answer
        return False


@models.command()
def export(
    name: Name,
    file: Annotated[Path | None, Argument(help="By default, NAME.backchat.")] = None,
) -> None:
    """Write a checkpoint to one file, which `models import` takes back."""
    catalog, file = _catalog(start()), file or Path()
    from engine.checkpoints.archive import export_archive

    file = file / f"{name}.backchat" if file.is_dir() else file
    manifest = export_archive(catalog, name, file)
    typer.echo(f"Exported {name} to {file}.")
    if manifest.private:
        typer.echo("It is private: whoever has the file can read what it learned.")


@models.command("import")
def import_(
    file: Annotated[Path, Argument(help="Such as mine.backchat or 4000_checkpoint.tar.")],
    name: Annotated[str | None, Option(help="By default, the file's own.")] = None,
) -> None:
    """Import an exported checkpoint, or one of the PyTorch chatbot tutorial."""
    catalog, name = _catalog(start()), name or file.stem
    from engine.checkpoints.archive import import_archive, is_archive

    if is_archive(file):
        import_archive(catalog, file, name)
    else:
        from engine.checkpoints.tutorial import import_tutorial

        import_tutorial(catalog, file, name)
    mark = ", which is private" if catalog.manifest(name).private else ""
    typer.echo(f"Imported {name}{mark}. Talk to it: backchat chat --model {name}")


@models.command()
def remove(name: Name) -> None:
    """Delete a checkpoint that no chat uses, or an interrupted run, with its logs and report."""
    from engine.checkpoints.runs import hold, run_folder

    settings = start()
    catalog, run = _catalog(settings), run_folder(settings.home, name)
    with_selector(settings, lambda selector: selector.check_unused(name))
    if catalog.folder(name).exists() or not run.exists():
        catalog.remove(name)
    with hold(settings.home, name):
        shutil.rmtree(run)
    typer.echo(f"Removed {name}.")
