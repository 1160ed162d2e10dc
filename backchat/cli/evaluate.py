"""`backchat eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from backchat.cli.options import AsJson, Decode, Device, options_with, start


def eval_(
    model: Annotated[str, Argument(help="A checkpoint's name.")],
    file: Annotated[Path, Argument(help="A dialogue file that the model has not learned from.")],
    against: Annotated[str | None, Option(help="A second checkpoint, shown beside it.")] = None,
    decode: Decode = None,
    prompts: Annotated[int, Option(min=1, help="How many prompts to answer.")] = 500,
    openings: Annotated[bool, Option("--openings", help="Prompt with first turns only.")] = False,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Score a checkpoint on a dialogue file."""
    settings = start()
    from engine.replies.responder import Responder
    from engine.text.blocklist import Blocklist
    from engine.worker.model_cache import ModelCache
    from training.data.dialogues import read_dialogues
    from training.scoring.display import show_reports
    from training.scoring.evaluate import evaluate

    models = ModelCache(settings, device)
    checkpoints = [models.load(name) for name in (model, against) if name is not None]
    dialogues, responder = (
        read_dialogues(file),
        Responder(Blocklist.load(settings.blocklist), cares=False),
    )
    options = options_with(settings, decode)
    reports = [evaluate(c, dialogues, responder, options, prompts, openings) for c in checkpoints]
    if len({c.checkpoint.manifest.tokenizer_sha256 for c in checkpoints}) > 1:
        reports = [report.model_copy(update={"perplexity": None}) for report in reports]
    if as_json:
        first, *second = (report.model_dump() for report in reports)
        typer.echo(
            json.dumps({**first, "against": second[0]} if second else first, ensure_ascii=False)
        )
    else:
        show_reports(reports)
