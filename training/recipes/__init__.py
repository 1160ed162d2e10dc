"""Recipes: TOML files whose keys override what is picked from the corpus and the device."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.errors import BackchatError, first_problem
from engine.text.files import read_text
from training.recipes.config import Recipe

Sections = dict[str, dict[str, Any]]
SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

SMALL_CORPUS = 20_000
"""Pairs below which a model learns more by starting from the starter."""
_LARGE_CORPUS = 400_000
_CPU_PAIRS = 300_000  # what two cores get through in about half an hour
_FEW_PAIRS, _SOME_PAIRS, _FEWEST_STEPS = 200, 1000, 200


def _merge(*layers: Sections) -> Sections:
    """Later layers override earlier ones, key by key."""
    merged: Sections = {}
    for layer in layers:
        for name, section in layer.items():
            merged.setdefault(name, {}).update(section)
    return merged


def _override(setting: str) -> Sections:
    """`train.rate=0.001`. The section may be left out, and so may the quotes around text."""
    path, equals, text = (part.strip() for part in setting.partition("="))
    section, _, key = path.lower().rpartition(".")
    holders = [
        name
        for name, field in Recipe.model_fields.items()
        if section in ("", name) and key in getattr(field.annotation, "model_fields", ())
    ]
    if not equals or not holders:
        raise BackchatError(
            f"--set {setting} names no key of a recipe; write it like --set train.rate=0.001"
        )
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text or None
    return {holders[0]: {key: value}}


def read_recipe(name: str, settings: Sequence[str] = ()) -> Sections:
    """A shipped recipe by name, or a TOML file by path, with the command line's overrides."""
    path = SHIPPED.get(name, Path(name))
    if not path.is_file():
        raise BackchatError(
            f"There is no recipe {name!r}; give a TOML file or one of: {', '.join(SHIPPED)}"
        )
    try:
        sections = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BackchatError(f"Recipe {name} is not valid TOML: {error}") from None
    for key, section in sections.items():
        if not isinstance(section, dict):
            raise BackchatError(f"Recipe {name}: put {key!r} under a section, such as [train]")
    return _merge(sections, *map(_override, settings))


def combine(*layers: Sections) -> Recipe:
    try:
        return Recipe.model_validate(_merge(*layers))
    except ValidationError as error:
        place, reason = first_problem(error)
        raise BackchatError(f"Correct the recipe{place and f' at {place}'}: {reason}") from None


def automatic(pairs: int, gpu: bool, fine_tuning: bool) -> Sections:
    """The settings that a recipe leaves out, picked from the corpus's size and the device."""
    small, large = pairs < SMALL_CORPUS, pairs >= _LARGE_CORPUS
    if gpu:
        model = {"width": 384, "heads": 6, "encoder_layers": 2 if large else 1, "decoder_layers": 3}
        epochs, batch = (5 if large else 12), (32 if small else 512)
    else:
        model = {"width": 256, "heads": 4, "encoder_layers": 1, "decoder_layers": 2}
        epochs, batch = min(12, max(1, round(_CPU_PAIRS / pairs))), (32 if small else 128)
    # Regularisation pays only when the same pairs come round again.
    train = {"weight_decay": 0.1, "dropout": 0.1 if epochs > 2 else 0.0, "word_dropout": 0.0}
    if epochs > 2 and not large:
        train = {"weight_decay": 0.5, "dropout": 0.3, "word_dropout": 0.15}
    train["rate"] = 5e-3 if gpu else 3e-3
    if fine_tuning:
        epochs = min(epochs, 3 if pairs >= _FEW_PAIRS else 8)
        train = {"rate": 1e-3, "weight_decay": 0.0, "dropout": 0.1, "word_dropout": 0.1}
        if small and pairs >= _SOME_PAIRS:  # so many steps at the full rate overfit within an epoch
            epochs, train = 2, {**train, "rate": 5e-4, "dropout": 0.2, "word_dropout": 0.0}
    if pairs * epochs < _FEWEST_STEPS * batch:
        batch = max(4, pairs * epochs // _FEWEST_STEPS)
    # A GPU takes 500 steps in a few seconds, and a save stops it for a good part of one.
    save_steps = 10_000 if gpu else 500
    return {
        "text": {"vocabulary": 2000 if small else 8000},
        "model": model,
        "train": {**train, "epochs": epochs, "batch": batch, "save_steps": save_steps},
    }
