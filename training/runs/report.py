"""A run's report: one self-contained HTML page with loss curves, samples and an attention map."""

import base64
import io
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch

from engine.backends.pytorch.backend import TorchBackend
from engine.model.seq2seq import Seq2Seq
from engine.replies.attention import pieces_of
from engine.text.language import HAN
from engine.text.tokenizer import Tokenizer
from training.data.pairs import Pairs
from training.loop.progress import Progress
from training.runs.run import Run
from training.scoring.display import describe

_TEMPLATE = Path(__file__).with_suffix(".html")
_READABLE_TOKENS = 30  # context and reply together
_WITHIN_A_WORD = re.compile(rf"(?:(?![{HAN}])[\w'’]){{2}}")


def _curves(progress: Progress) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(8, 3.5), layout="tight"), io.BytesIO()
    axes, points = figure.subplots(), progress.validations
    steps = [point.step for point in points]
    axes.plot(steps, [point.loss for point in points], marker=".", label="training")
    axes.plot(
        steps, [math.log(point.perplexity) for point in points], marker=".", label="validation"
    )
    axes.set(xlabel="step", ylabel="nats a token")
    axes.legend()
    figure.savefig(image, format="svg")
    return base64.b64encode(image.getvalue()).decode()


def _words(ids: list[int], decode: Callable[[Sequence[int]], str]) -> tuple[list[str], list[int]]:
    """The pieces joined into words, and the token at which each starts."""
    found: list[str] = []
    starts: list[int] = []
    for piece, start in zip(*pieces_of(ids, decode), strict=True):
        if found and _WITHIN_A_WORD.fullmatch(found[-1][-1] + piece[:1]):
            found[-1] += piece
        else:
            found.append(piece or "⏎")
            starts.append(start)
    return [word.strip() for word in found], starts


@torch.no_grad()
def _attention(model: Seq2Seq, tokenizer: Tokenizer, valid: Pairs) -> dict[str, Any]:
    """The words of one context, and for each word of its true reply, the share that each gets."""
    if model.config.attention == "none":
        return {}
    row = np.abs(valid.end - valid.context - _READABLE_TOKENS).argmin()
    source, target = (ids[0].tolist() for ids in valid.tensors(np.array([row])))
    read, columns = _words(source, tokenizer.decode_context)
    written, rows = _words(target, tokenizer.decode)
    weights = TorchBackend(model).attention(source, target)
    weights = np.add.reduceat(np.add.reduceat(weights, columns, 1), rows, 0)
    shares = weights / weights.sum(1, keepdims=True)
    return {"source": read, "rows": list(zip(written, shares.tolist(), strict=True))}


def write_report(
    run: Run, progress: Progress, model: Seq2Seq, tokenizer: Tokenizer, valid: Pairs, pairs: int
) -> str:
    """Returns a line for the user. The checkpoint is published by now, so nothing here may fail."""
    assert progress.best
    path = run.folder / "report.html"
    try:
        page = jinja2.Template(_TEMPLATE.read_text("utf-8"), autoescape=True).render(
            name=run.name,
            progress=progress,
            scores=describe(progress.best.scores),
            curves=_curves(progress),
            pairs=pairs,
            **_attention(model, tokenizer, valid),
        )
        path.write_text(page, "utf-8")
    except (ImportError, OSError) as error:
        return f"No report was written ({error})."
    return f"Report: {path}"
