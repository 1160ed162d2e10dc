"""`backchat reply`."""

from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

from engine.cli import Decode, Device, Model, default_model, options_with, start


def reply(
    model: Model = None,
    decode: Decode = None,
    seed: Annotated[int | None, Option(min=0, help="Make sampled replies repeatable.")] = None,
    raw: Annotated[bool, Option("--raw", help="The bare model: no book, no guards.")] = False,
    device: Device = None,
) -> None:
    """Answer one JSON list of turns a line, from standard input."""
    settings = start()
    from engine.answers.book import AnswerBook
    from engine.checkpoints.catalog import Catalog
    from engine.checkpoints.checkpoint import load
    from engine.device import pick_device
    from engine.responder import Request, Responder, bare_replies
    from engine.text.blocklist import Blocklist
    from engine.text.files import standard_input
    from training.dialogues import parse_dialogues
    from training.reply import ready_batches, reply_lines

    name = default_model(settings) if model is None else model
    checkpoint = load(Catalog(settings.models), name, pick_device(device or settings.device))
    guarded = (
        None if raw else Responder(Blocklist.load(settings.blocklist), AnswerBook(settings.answers))
    )

    def respond(requests: Sequence[Request]) -> list[str]:
        if guarded is None:
            return bare_replies(checkpoint, requests)
        return [answer.text for answer in guarded.respond(checkpoint, requests)]

    batches = ready_batches(
        parse_dialogues(standard_input(), "Standard input"), settings.batch_size
    )
    for lines in reply_lines(batches, respond, options_with(settings, decode), seed):
        typer.echo(lines)
