"""A recipe's keys. `docs/recipes.md` explains each."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from engine.model.config import Method, ModelConfig
from engine.text.config import TextConfig


class RecipeSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DataConfig(RecipeSection):
    drop_long_contexts: bool = False
    drop_unknown: bool = False
    buckets: tuple[tuple[int, int], ...] = ()
    valid_share: float | None = Field(default=None, gt=0, le=0.5)
    blank_context: float = Field(default=0.07, ge=0, lt=1)
    short_context: float = Field(default=0.15, ge=0, le=1)
    vectors: str | None = None
    """`learn`, or the path of a word2vec file."""


class TrainConfig(RecipeSection):
    epochs: float = Field(gt=0, le=1e9)
    steps: int | None = Field(default=None, ge=1)
    batch: int = Field(ge=1)
    optimizer: Literal["muon", "adam", "sgd"] = "muon"
    rate: float = Field(gt=0)
    decoder_rate_ratio: float = Field(default=1.0, gt=0)
    schedule: Literal["linear", "constant", "staircase", "plateau"] = "linear"
    decay: float = Field(default=0.9, gt=0, le=1)
    decay_epochs: float = Field(default=0.5, gt=0)
    plateau_steps: int = Field(default=500, ge=1)
    min_rate: float = Field(default=0.0, ge=0)
    clip: float = Field(default=1.0, gt=0)
    clip_by: Literal["norm", "value"] = "norm"
    weight_decay: float = Field(ge=0)
    dropout: float = Field(ge=0, lt=1)
    word_dropout: float = Field(ge=0, lt=1)
    teacher_forcing: float = Field(default=1.0, ge=0, le=1)
    freeze_vectors: bool = False
    average: bool = True
    validations: int = Field(default=10, ge=1)
    patience: int | None = Field(default=None, ge=1)
    save_steps: int = Field(default=500, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**31)


class PublishConfig(RecipeSection):
    int8: bool = False
    decode: Method | None = None
    bank: bool | None = None
    """None gives one to a model that is made from the starter or from a large corpus."""


class Recipe(RecipeSection):
    text: TextConfig
    data: DataConfig = DataConfig()
    model: ModelConfig
    train: TrainConfig
    publish: PublishConfig = PublishConfig()

    @model_validator(mode="after")
    def _check_vectors(self) -> Self:
        if self.data.vectors and self.text.tokenizer == "subword":
            raise ValueError('data.vectors needs text.tokenizer = "word" or "char"')
        return self
