"""Where a run stands. Free of torch."""

import math

from pydantic import BaseModel, ConfigDict

from training.loop.rate import Rate


class Validation(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    step: int
    loss: float
    """The mean training loss since the validation before."""
    scores: dict[str, float]
    samples: list[tuple[str, str]]

    @property
    def perplexity(self) -> float:
        return self.scores["perplexity"]


class Progress(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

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
