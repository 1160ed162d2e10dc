"""Whatever a checkpoint's files hold, it answers or is refused clearly, and at little cost."""

import hashlib
import json
import os
import resource
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import load
from engine.checkpoints.manifest import MANIFEST, TOKENIZER, WEIGHTS, Manifest
from engine.checkpoints.weights import quantize
from engine.errors import CheckpointError
from engine.model.config import ModelConfig
from engine.replies.responder import Request, bare_replies
from engine.text.config import TextConfig

QUICK = settings(max_examples=60, suppress_health_check=list(HealthCheck))
FIELDS = [
    *((key,) for key in Manifest.model_fields),
    *(("model", key) for key in ModelConfig.model_fields),
    *(("text", key) for key in TextConfig.model_fields),
]
VALUES = st.recursive(
    st.sampled_from([None, 0, 1, 2, 24, 1024, 4096, "gru", "classic", "word", "char", "beam"])
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


@contextmanager
def capped():
    """A gigabyte more than the process has now. The suite's own time-out caps the time."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(FileNotFoundError):
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        resource.setrlimit(
            resource.RLIMIT_DATA, (pages * resource.getpagesize() + 2**30, before[1])
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5 * peak


def outcome(catalog, file, content):
    """A copy of a good checkpoint with one file changed, and its checksum made to match."""
    folder = shutil.copytree(catalog.folder("sailor"), catalog.root / "odd", dirs_exist_ok=True)
    (folder / file).write_bytes(content)
    if file != MANIFEST:
        fields = json.loads((folder / MANIFEST).read_bytes())
        fields[f"{Path(file).stem}_sha256"] = hashlib.sha256(content).hexdigest()
        (folder / MANIFEST).write_text(json.dumps(fields))
    with capped():
        try:
            model = LoadedModel.of(load(catalog, "odd"))
        except CheckpointError as error:
            return str(error)
        return bare_replies(model, [Request(["Say red"], seed=0)])


def assert_clear(result):
    assert isinstance(result[0], str) if isinstance(result, list) else "'odd'" in result


def original(catalog, file):
    return (catalog.folder("sailor") / file).read_bytes()


def test_an_unchanged_copy_answers(catalog):
    assert outcome(catalog, WEIGHTS, original(catalog, WEIGHTS)) == ["Ahoy red"]


@QUICK
@given(st.sampled_from([MANIFEST, WEIGHTS, TOKENIZER]), st.data())
def test_any_bytes_spliced_into_any_file(catalog, file, data):
    content = original(catalog, file)
    start, patch = data.draw(st.integers(0, len(content))), data.draw(st.binary(max_size=8))
    end = start + data.draw(st.sampled_from([0, len(patch), len(content)]))
    assert_clear(outcome(catalog, file, content[:start] + patch + content[end:]))


@settings(QUICK, max_examples=150)
@given(st.sampled_from(FIELDS), VALUES)
def test_any_value_in_any_field_of_the_manifest(catalog, path, value):
    fields = json.loads(original(catalog, MANIFEST))
    (fields[path[0]] if path[1:] else fields)[path[-1]] = value
    assert_clear(outcome(catalog, MANIFEST, json.dumps(fields).encode()))


@QUICK
@given(st.data())
def test_any_tensor_in_place_of_any_weight(catalog, data):
    stored = safetensors.numpy.load(original(catalog, WEIGHTS))
    rounded = quantize(stored, stored)
    weights = {name: torch.from_numpy(weight) for name, weight in rounded.items()}
    name = data.draw(st.sampled_from(sorted(weights)))
    shapes = st.just(weights[name].shape) | st.lists(st.integers(0, 50), max_size=3)
    number = data.draw(st.sampled_from([0, 1, 3e38, -1e30, torch.nan, torch.inf]))
    dtype = data.draw(st.sampled_from([torch.float32, torch.float16, torch.int8, torch.bool]))
    weights[name] = torch.full(data.draw(shapes), float(number)).to(dtype)
    assert_clear(outcome(catalog, WEIGHTS, safetensors.torch.save(weights)))


def test_scales_cannot_blow_a_matrix_up(catalog):
    weights = {"w": torch.ones(20_000, 1, dtype=torch.int8), "w:scale": torch.ones(1, 10_000)}
    assert "do not fit" in outcome(catalog, WEIGHTS, safetensors.torch.save(weights))


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_refused(catalog, depth):
    nested = b'"training": {"deep": ' + b"[" * depth + b"]" * depth + b","
    content = original(catalog, MANIFEST).replace(b'"training": {', nested)
    assert "is damaged" in outcome(catalog, MANIFEST, content)


@pytest.mark.parametrize("file", [MANIFEST, WEIGHTS, TOKENIZER])
def test_a_vast_or_endless_file_is_refused_unread(catalog, file):
    path = catalog.folder("sailor") / file
    os.truncate(path, 2**31)
    with capped(), pytest.raises(CheckpointError, match="over the limit"):
        LoadedModel.of(load(catalog, "sailor"))
    path.unlink()
    os.mkfifo(path)
    with pytest.raises(CheckpointError, match="unreadable"):
        LoadedModel.of(load(catalog, "sailor"))
