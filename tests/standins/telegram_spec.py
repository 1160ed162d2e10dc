"""Checks calls and results against a description of the Bot API, where one is at hand."""

import json
import lzma
from functools import cache
from pathlib import Path

SPEC = Path(__file__).resolve().parents[3] / "shared" / "specs" / "telegram-bot-api.json.xz"
SCALARS = {"Integer": (int,), "Float": (int, float), "String": (str,), "Boolean": (bool,)}


@cache
def spec():
    return json.loads(lzma.decompress(SPEC.read_bytes()))


def call_problems(method, parameters):
    return _fields(parameters, spec()["methods"][method], method)


def result_problems(method, result):
    return _any_of(result, spec()["methods"][method]["returns"], f"{method}()")


def _fields(value, description, where):
    fields = {field["name"]: field for field in description.get("fields", [])}
    problems = [f"{where}.{name} is unknown" for name in value if name not in fields]
    for name, field in fields.items():
        if name in value:
            problems += _any_of(value[name], field["types"], f"{where}.{name}")
        elif field["required"]:
            problems.append(f"{where}.{name} is missing")
    return problems


def _any_of(value, kinds, where):
    return min((_one(value, kind, where) for kind in kinds), key=len)


def _one(value, kind, where):
    if type(value) in SCALARS.get(kind, ()):
        return []
    if kind.startswith("Array of ") and isinstance(value, list):
        inner = kind.removeprefix("Array of ")
        return [problem for item in value for problem in _one(item, inner, f"{where}[]")]
    described = spec()["types"].get(kind, {})
    if "subtypes" in described:
        return _any_of(value, described["subtypes"], where)
    if described and isinstance(value, dict):
        return _fields(value, described, where)
    return [f"{where} is no {kind}"]
