"""`backchat train`."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import (
    CorpusFormat,
    Device,
    Encoding,
    KeepSecrets,
    Minutes,
    Speaker,
    limit_thread_spinning,
    seconds_allowed,
    start,
)

_CLOSING_SECONDS = 6.0  # to save, publish and write the report


def _fingerprint(path: Path) -> str:
    return f"{path.resolve()} {path.stat().st_size if path.is_file() else ''}"


def train(
    name: Annotated[str, Option(help="The new checkpoint's name.")],
    data: Annotated[list[Path] | None, Argument(help="Corpus files or prepared folders.")] = None,
    recipe: Annotated[str | None, Option(help="A shipped recipe's name, or a TOML file.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", help="Override a recipe's key, as in train.rate=0.001.")
    ] = None,
    parent: Annotated[
        str | None,
        Option("--from", help="A checkpoint to fine-tune, or none. Small corpora get the starter."),
    ] = None,
    valid: Annotated[Path | None, Option(help="Validate on this file; split nothing off.")] = None,
    speaker: Speaker = None,
    corpus_format: CorpusFormat = None,
    encoding: Encoding = None,
    keep_secrets: KeepSecrets = False,
    minutes: Minutes = None,
    device: Device = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
) -> None:
    """Train a model on dialogues, and publish it as a checkpoint."""
    seconds = seconds_allowed(minutes)
    deadline = time.monotonic() + max(seconds - _CLOSING_SECONDS, 0.8 * seconds)
    settings = start()
    limit_thread_spinning()
    from training.recipes import automatic, combine, read_recipe

    sections = read_recipe(recipe or "default", overrides or [])
    # Combining it this early also finds a mistake in the recipe before the corpus is read.
    valid_share = combine(automatic(1, False, False), sections).data.valid_share
    from engine.backends.device import keep_freed_memory, pick_device
    from training.data.cleaning import PrepareOptions
    from training.data.corpus import CorpusFiles
    from training.loop.process_group import join
    from training.runs import pipeline
    from training.scoring.display import describe

    given = {
        "The corpus": [_fingerprint(path) for path in data or ()],
        "The recipe": (recipe or overrides) and sections,
        "--from": parent,
        "--valid": valid and _fingerprint(valid),
        "--speaker": speaker,
        "--format": corpus_format,
        "--encoding": encoding,
        "--keep-secrets": keep_secrets,
        "--minutes": minutes,
    }
    request = {key: json.dumps(value, default=str) for key, value in given.items() if value}
    options = PrepareOptions(
        corpus_format, encoding, speaker, held_share=valid_share, keep_secrets=keep_secrets
    )
    corpus = CorpusFiles(data or [], valid, options)
    spec = pipeline.RunSpec(name, corpus, sections, parent, deadline, resume, request)
    keep_freed_memory()
    with join(pick_device(device or settings.device)) as group:
        manifest = pipeline.train(spec, settings, group, typer.echo)
    if manifest:
        typer.echo(f"Published {name} (validation: {describe(manifest.scores)}).")
        typer.echo(f"Talk to it: backchat chat --model {name}")
        if manifest.private:
            typer.echo(f"It is private. To let others talk to it: backchat models share {name}")
