"""Where a run stands, and its learning rate. Free of torch."""

import math

from pydantic import BaseModel, ConfigDict

from training.recipes.config import TrainConfig

_WARM_UP, _DECAY = 0.02, 0.6
_COMPARED_WINDOWS = 3


def schedule(share: float) -> float:
    """The fraction of the peak rate: a short warm-up, a plateau, then a linear decay."""
    return max(0.01, min(share / _WARM_UP, 1.0, (1 - share) / _DECAY))


class SavedState(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")


class Rate(SavedState):
    """What the rate depends on besides the run's progress."""

    factor: float = 1.0
    window: list[float] = []
    earlier_windows: list[float] = []

    def at(self, config: TrainConfig, share: float, epochs: float) -> float:
        rate = config.rate * self.factor
        if config.schedule == "linear":
            rate *= schedule(share)
        elif config.schedule == "staircase":
            rate *= config.decay ** (epochs // config.decay_epochs)
        return max(rate, config.min_rate)

    def observe(self, config: TrainConfig, loss: float) -> None:
        """On a plateau schedule, decay when a window's loss is worse than the last three."""
        if config.schedule != "plateau":
            return
        self.window.append(loss)
        if len(self.window) == config.plateau_steps:
            mean, earlier = sum(self.window) / len(self.window), self.earlier_windows
            if len(earlier) == _COMPARED_WINDOWS and mean > max(earlier):
                self.factor *= config.decay
            self.window, self.earlier_windows = [], [*earlier, mean][-_COMPARED_WINDOWS:]


class Validation(SavedState):
    step: int
    loss: float
    """The mean training loss since the validation before."""
    scores: dict[str, float]
    samples: list[tuple[str, str]]

    @property
    def perplexity(self) -> float:
        return self.scores["perplexity"]


class Progress(SavedState):
    share: float = 0.0
    finished: bool = False
    steps: int = 0
    epoch: int = 0
    batches_of_epoch: int = 0
    pairs: int = 0
    seconds: float = 0.0
    loss: float = math.nan
    loss_sum: float = 0.0
    rate: Rate = Rate()
    setbacks: int = 0
    validations: list[Validation] = []
    next_validation: int = 1
    validation_seconds: list[float] = []

    @property
    def best(self) -> Validation | None:
        finite = (v for v in self.validations if math.isfinite(v.perplexity))
        return min(finite, key=lambda validation: validation.perplexity, default=None)

    @property
    def pairs_per_second(self) -> float:
        return self.pairs / max(self.seconds, 1e-9)

    @property
    def seconds_left(self) -> float:
        return self.seconds * (1 - self.share) / max(self.share, 1e-9)
