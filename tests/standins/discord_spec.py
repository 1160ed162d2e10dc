"""Checks REST traffic against Discord's own OpenAPI description, where that is at hand."""

import json
import lzma
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

SPEC = Path(__file__).resolve().parents[3] / "shared" / "specs" / "discord-openapi.json.xz"


@cache
def _spec():
    spec = json.loads(lzma.decompress(SPEC.read_bytes()))
    for name, schema in spec["components"]["schemas"].items():
        # Discord ignores a field that it does not know, so a misspelt one would pass unnoticed.
        if name.endswith(("Request", "RequestPartial", "Option")) and "properties" in schema:
            schema["additionalProperties"] = False
    return spec


def _problems(described, value):
    if "$ref" in described:
        described = _spec()["components"]["responses"][described["$ref"].rpartition("/")[2]]
    if "content" not in described:
        return [] if value is None else ["it should have no body"]
    schema = described["content"]["application/json"]["schema"]
    validator = Draft202012Validator({**schema, "components": _spec()["components"]})
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


def request_problems(method, path, body, query=()):
    operation = _spec()["paths"][path][method.lower()]
    known = {parameter["name"] for parameter in operation.get("parameters", [])}
    unknown = [f"?{name} is unknown" for name in query if name not in known]
    return unknown + _problems(operation.get("requestBody", {}), body)


def response_problems(method, path, status, body):
    responses = _spec()["paths"][path][method.lower()]["responses"]
    described = responses.get(str(status)) or responses.get(f"{status // 100}XX")
    return _problems(described, body) if described else [f"status {status} is not described"]
