"""Shows a run's progress: in the terminal, to TensorBoard, and to this host's workers."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any

from rich import progress as bars
from rich.console import Console

from engine.checkpoints.runs import RunStatus, announce
from training.loop.progress import Progress, Validation
from training.runs.run import Run
from training.scoring.display import describe

log = logging.getLogger(__name__)


class TensorBoardLog:
    """TensorBoard's event file. A host that lacks the library, or disk space, trains without it."""

    def __init__(self, run: Run, step: int) -> None:
        self._writer: Any = None
        with suppress(ImportError, OSError):
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(run.folder / "tensorboard", purge_step=step + 1)

    def write(self, step: int, values: dict[str, float]) -> None:
        try:
            for name, value in values.items():
                if self._writer and math.isfinite(value):
                    self._writer.add_scalar(name, value, step)
        except OSError as error:
            log.warning("TensorBoard's log ends here (%s)", error.strerror)
            self._writer = None

    def close(self) -> None:
        with suppress(OSError):
            if self._writer:
                self._writer.close()


@contextmanager
def progress_bar(
    start: Progress, in_words: Callable[[Validation], str]
) -> Iterator[Callable[[Progress, str], None]]:
    """Shows progress and a status: a bar on a terminal, and everywhere each validation."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (bars.BarColumn(24), bars.TaskProgressColumn(), bars.TextColumn("{task.description}"))
    bar = bars.Progress(*columns, console=console, auto_refresh=False, transient=True)
    task, shown = bar.add_task("", total=1), len(start.validations)

    def show(now: Progress, status: str) -> None:
        nonlocal shown
        bar.update(task, completed=now.share, description=status, refresh=console.is_terminal)
        for validation in now.validations[shown:]:
            console.print(f"{now.share:4.0%} {status}; validation: {in_words(validation)}")
        shown = len(now.validations)

    with bar if console.is_terminal else nullcontext():
        yield show


def _scores_and_samples(validation: Validation) -> str:
    samples = (f"{prompt[-60:]!r} -> {reply[:80]!r}" for prompt, reply in validation.samples)
    return "\n       ".join([describe(validation.scores), *samples])


@contextmanager
def progress_log(run: Run, start: Progress) -> Iterator[Callable[[Progress], None]]:
    board, logged = TensorBoardLog(run, start.steps), len(start.validations)

    def report(now: Progress) -> None:
        nonlocal logged
        speed, left = now.pairs_per_second, now.seconds_left
        loss = f"loss {now.loss:.2f}, " if math.isfinite(now.loss) else ""
        show(now, f"{loss}{speed:,.0f} pairs/s, {timedelta(seconds=round(left))} left")
        board.write(now.steps, {"train/loss": now.loss, "train/pairs_per_second": speed})
        for validation in now.validations[logged:]:
            board.write(validation.step, {f"valid/{k}": v for k, v in validation.scores.items()})
        logged = len(now.validations)
        status = RunStatus(
            name=run.name, share=now.share, pairs_per_second=speed, seconds_left=left, loss=now.loss
        )
        announce(run.home, status)

    with closing(board), progress_bar(start, _scores_and_samples) as show:
        yield report
