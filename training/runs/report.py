"""A run's report: one self-contained HTML page with loss curves, samples and an attention map."""

import base64
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch
from torch import Tensor

from engine.model.layers import Attention
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import EOS, Tokenizer
from training.data.pairs import Pairs
from training.loop.progress import Progress
from training.runs.run import Run
from training.scoring.display import describe

_TEMPLATE = Path(__file__).with_suffix(".html")
_READABLE_TOKENS = 30  # context and reply together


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


@torch.no_grad()
def alignment(model: Seq2Seq, source: Tensor, target: Tensor) -> list[list[float]]:
    """The last attention layer's weights for one pair, [T, S], averaged over its heads."""
    layers = [module for module in model.modules() if isinstance(module, Attention)]
    if not layers:
        return []
    seen: list[Tensor] = []

    def record(layer: Any, inputs: Any) -> None:
        seen.append(layer.weights(*inputs)[0].mean(0))

    with layers[-1].register_forward_pre_hook(record):
        model(source.to(model.device), target.to(model.device))
    return torch.cat(seen).tolist()


def write_report(
    run: Run, progress: Progress, model: Seq2Seq, tokenizer: Tokenizer, valid: Pairs
) -> str:
    """Returns a line for the user. The checkpoint is published by now, so nothing here may fail."""
    assert progress.best
    row = np.abs(valid.end - valid.context - _READABLE_TOKENS).argmin()
    source, target = valid.tensors(np.array([row]))

    def labels(ids: Tensor, decode: Callable[[list[int]], str]) -> list[str]:
        return ["⏎" if i == EOS else decode([i]) or "?" for i in ids[0].tolist()]

    path, written = run.folder / "report.html", labels(target, tokenizer.decode)
    try:
        page = jinja2.Template(_TEMPLATE.read_text("utf-8"), autoescape=True).render(
            name=run.name,
            progress=progress,
            scores=describe(progress.best.scores),
            curves=_curves(progress),
            source=labels(source, tokenizer.decode_context),
            rows=list(zip(written, alignment(model, source, target), strict=False)),
        )
        path.write_text(page, "utf-8")
    except (ImportError, OSError) as error:
        return f"No report was written ({error})."
    return f"Report: {path}"
