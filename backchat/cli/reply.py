"""`backchat reply`."""

from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

from backchat.cli.options import (
    Decode,
    Device,
    Model,
    default_model,
    options_with,
    start,
    taught_answers,
)
from engine.backends.hardware import tune_for_talking


def reply(
    model: Model = None,
    decode: Decode = None,
    seed: Annotated[int | None, Option(min=0, help="Make sampled replies repeatable.")] = None,
    raw: Annotated[
        bool, Option("--raw", help="The bare decoder: no care, book, bank or guards.")
    ] = False,
    device: Device = None,
) -> None:
    """Answer one JSON list of turns a line, from standard input."""
    settings = start()
    tune_for_talking()
    from backchat.cli.reply_lines import ready_batches, reply_lines
    from engine.replies.responder import Answer, Request, Responder, bare_replies
    from engine.text.files import standard_input
    from engine.worker.book_sharing import entries_by_room
    from engine.worker.model_cache import ModelCache
    from training.data.dialogues import parse_dialogues

    name = default_model(settings) if model is None else model
    models = ModelCache(settings, device)
    loaded = models.load(name)
    if seed is not None and models.device != "cpu":
        # In float16 a reply may depend on its batch, and batches depend on when lines arrive.
        loaded = loaded.of(loaded.checkpoint, "float32")
    guarded = None if raw else Responder.of(settings)
    if guarded and model is None:  # it then answers as the bot does in a direct chat
        guarded.set_taught(entries_by_room(taught_answers(settings)))

    def respond(requests: Sequence[Request]) -> list[Answer]:
        if guarded is None:
            return [Answer(text, "model") for text in bare_replies(loaded, requests)]
        return guarded.respond(loaded, requests)

    batches = ready_batches(parse_dialogues(standard_input(), "Standard input"), models.batch_size)
    for lines in reply_lines(batches, respond, options_with(settings, decode), seed):
        typer.echo(lines)
