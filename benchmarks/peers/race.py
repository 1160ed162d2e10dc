"""One row of the table: each peer finds its best setting, then all take turns."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from benchmarks.peers.contenders import Failed, Process
from benchmarks.peers.job import REPLY_TOKENS, Ids, Job, Setting
from benchmarks.peers.workload import float32_replies

_TRIAL_SHARE = 0.75  # of a round
_CUDA_TRAINING_WARM_UP = 3  # rounds: long enough to meet each shape of batch once


@dataclass
class Result:
    setting: Setting = field(default_factory=dict)
    trials: list[tuple[Setting, float | str]] = field(default_factory=list)
    """Each setting tried, with its rate or its error."""
    rates: list[float] = field(default_factory=list)
    agreement: float | None = None
    """The share of replies that are, token for token, those of our weights in float32."""
    error: str | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


def _tune(process: Process, task: str, job: Job, seconds: float, result: Result) -> None:
    """Vary one choice at a time, keeping the best value of each."""
    fixed = {key: [value] for key, value in process.contender.fixed.items()}
    choices = process.ask("choices", job, task) | fixed
    result.setting = {key: values[0] for key, values in choices.items()}
    best = 0.0
    for key, values in choices.items():
        for setting in [result.setting | {key: value} for value in values if len(values) > 1]:
            if any(setting == tried for tried, _ in result.trials):
                continue
            try:
                with process.working(task, job, setting):
                    process.rate(seconds / 2 if task == "train" else 0)
                    rate = process.rate(seconds)
            except Failed as error:
                result.trials.append((setting, str(error)))
                continue
            result.trials.append((setting, rate))
            if rate > best:
                best, result.setting = rate, setting


def _check(replies: list[Ids], wanted: list[Ids], process: Process, result: Result) -> None:
    if [len(reply) for reply in replies] != [REPLY_TOKENS] * len(wanted):
        raise Failed(f"It did not write {REPLY_TOKENS} tokens for each source")
    if process.contender.our_weights:
        result.agreement = statistics.fmean(a == b for a, b in zip(replies, wanted, strict=True))
    # Rounding may turn a rare near-tie; more than that is a wrong export.
    if result.setting.get("dtype") == "float32" and (result.agreement or 0) < 0.95:
        raise Failed("In float32 it does not write our replies; correct the export")


def race(
    processes: dict[str, Process],
    task: str,
    job: Job,
    rounds: int,
    seconds: float,
    say: Callable[[str], None],
) -> dict[str, Result]:
    results = {name: Result() for name in processes}
    wanted = float32_replies(job) if task == "decode" else []
    warm_up = seconds * (_CUDA_TRAINING_WARM_UP if (job.device, task) == ("cuda", "train") else 1)
    with suppress(Failed), ExitStack() as stack:
        for name, process in processes.items():
            result = results[name]
            try:
                _tune(process, task, job, seconds * _TRIAL_SHARE, result)
                replies = stack.enter_context(process.working(task, job, result.setting))
                if task == "decode":
                    _check(replies, wanted, process, result)
                say(f"  {name} warms up at {process.rate(warm_up):,.0f} a second")
            except Failed as error:
                result.error = str(error)
        names = list(processes)
        for turn in range(rounds):
            # The order rotates, so that nobody always follows the same neighbour.
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                try:
                    if not results[name].error:
                        results[name].rates.append(processes[name].rate(seconds))
                except Failed as error:
                    results[name].error = str(error)
    return results
