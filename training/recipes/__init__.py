"""Recipes: TOML files whose keys override what is picked from the corpus and the device."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from engine.errors import BackchatError, first_problem
from engine.model.config import ModelConfig, TextConfig
from engine.text.files import read_text

Sections = dict[str, dict[str, Any]]
_FOLDER = Path(__file__).parent


class TrainConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epochs: float = Field(gt=0)
    batch: int = Field(ge=1)
    rate: float = Field(gt=0)
    weight_decay: float = Field(ge=0)
    dropout: float = Field(ge=0, lt=1)
    word_dropout: float = Field(ge=0, lt=1)
    blank_context: float = Field(default=0.07, ge=0, lt=1)
    short_context: float = Field(default=0.15, ge=0, le=1)
    clip: float = Field(default=1.0, gt=0)
    validations: int = Field(default=10, ge=1)
    int8: bool = False
    seed: int = Field(default=0, ge=0)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    text: TextConfig
    model: ModelConfig
    train: TrainConfig


def read_recipe(name: str) -> Sections:
    """A shipped recipe by name, or a TOML file by path."""
    shipped = {path.stem: path for path in _FOLDER.glob("*.toml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise BackchatError(
            f"There is no recipe {name!r}; give a TOML file or one of: {', '.join(sorted(shipped))}"
        )
    try:
        sections = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BackchatError(f"Recipe {name} is not valid TOML: {error}") from None
    for key, section in sections.items():
        if not isinstance(section, dict):
            raise BackchatError(f"Recipe {name}: put {key!r} under [text], [model] or [train]")
    return sections


def combine(*layers: Sections) -> Recipe:
    """Later layers override earlier ones, key by key."""
    merged: Sections = {}
    for layer in layers:
        for name, section in layer.items():
            merged.setdefault(name, {}).update(section)
    try:
        return Recipe.model_validate(merged)
    except ValidationError as error:
        raise BackchatError("Correct the recipe's {}: {}".format(*first_problem(error))) from None
