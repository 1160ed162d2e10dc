"""`backchat writer`."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import (
    Device,
    Encoding,
    Minutes,
    limit_thread_spinning,
    seconds_allowed,
    start,
)
from engine.errors import BackchatError

_FOLDER = "writers"
_SCORING_SECONDS = 8.0

writers = typer.Typer(
    help="Learn a novel's style, and continue a text in it.", no_args_is_help=True
)


@writers.command()
def train(
    novel: Annotated[Path, Argument(help="A Chinese or English text, plain or compressed.")],
    name: Annotated[str, Option(help="The new writer's name.")],
    vectors: Annotated[
        Path | None, Option(help="A word2vec file, binary or text, in place of learning vectors.")
    ] = None,
    minutes: Minutes = None,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Train an LSTM to predict each next word's vector in a novel."""
    deadline = time.monotonic() + seconds_allowed(minutes) - _SCORING_SECONDS
    settings = start()
    limit_thread_spinning()
    from engine.backends.device import keep_freed_memory, pick_device
    from engine.checkpoints.catalog import Catalog
    from training.data.readers.novel import prose
    from training.data.vectors import load_vectors
    from training.writer.model import publish
    from training.writer.train import Novel, train_writer

    root, chosen = settings.home / _FOLDER, pick_device(device or settings.device)
    Catalog(root).check_can_publish(name)
    keep_freed_memory()
    loaded = None if vectors is None else load_vectors(vectors)
    text = Novel.of(prose(novel, encoding))
    trained, scores = train_writer(text, chosen, print, loaded, deadline)
    publish(root, name, trained, scores)
    typer.echo(
        f"Published {name}. Next-word accuracy on the test part: {scores['accuracy']:.1%}; "
        f"always guessing {trained.words[0]!r}: {scores['baseline']:.1%}."
    )
    typer.echo(f"Try it: backchat writer write {name} PROMPT")


@writers.command()
def write(
    name: Annotated[str, Argument(help="A writer's name.")],
    prompt: Annotated[str, Argument(help="The text to continue.")],
    words: Annotated[int, Option(min=1, help="How many words to add, marks included.")] = 100,
    seed: Annotated[int | None, Option(min=0, help="Make the text repeatable.")] = None,
    temperature: Annotated[float, Option(help="Higher is bolder; 0 is the nearest word.")] = 0.9,
) -> None:
    """Continue a text in a writer's style."""
    if not 0 <= temperature <= 10:
        raise BackchatError("--temperature must be from 0 to 10")
    settings = start()
    from training.writer.model import continue_text, load

    loaded = load(settings.home / _FOLDER, name)
    typer.echo(continue_text(loaded, prompt, words, temperature, seed))
