"""Shows a writer's training in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from training.writer.fit import Step


@contextmanager
def progress_bar() -> Iterator[Callable[[Step], None]]:
    """A bar on a terminal, and everywhere a line for each validation."""
    console = Console(stderr=True, highlight=False)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("preparing", total=None)

        def report(step: Step) -> None:
            status = f"loss {step.loss:.2f}"
            bar.update(task, total=1, completed=step.share, description=status)
            if step.accuracy is not None:
                console.print(f"{step.share:4.0%} {status}; validation: {step.accuracy:.1%}")

        yield report
