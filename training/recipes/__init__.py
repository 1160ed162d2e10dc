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
