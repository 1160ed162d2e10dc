import json
import os

import pytest
import torch

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import load
from engine.checkpoints.publishing import publish
from engine.errors import CheckpointError
from engine.model.layers import pad

CPU = torch.device("cpu")


def republish(catalog, name, **options):
    sailor = load(catalog, "sailor", CPU)
    publish(catalog, name, sailor.model, sailor.tokenizer, sailor.manifest, **options)


def edit_manifest(folder, change):
    fields = json.loads((folder / "manifest.json").read_text("utf-8"))
    change(fields)
    (folder / "manifest.json").write_text(json.dumps(fields), "utf-8")


def test_int8_is_smaller_and_scores_nearly_the_same(catalog):
    republish(catalog, "small", int8=True)
    full, small = (load(catalog, name, CPU) for name in ("sailor", "small"))
    source, target = pad([full.source(["Say red"])]), pad([full.source(["Ahoy green"])])
    torch.testing.assert_close(
        small.model(source, target), full.model(source, target), atol=0.3, rtol=0
    )
    sizes = [
        (catalog.folder(n) / "weights.safetensors").stat().st_size for n in ("small", "sailor")
    ]
    assert sizes[0] < 0.4 * sizes[1]


@pytest.mark.parametrize("name", ["sailor", "starter", "none"])
def test_a_name_is_never_overwritten(catalog, name):
    with pytest.raises(CheckpointError, match="never overwritten"):
        republish(catalog, name)


@pytest.mark.parametrize("name", ["../x", "/etc", ".hidden", "a/b", "", "a b", "x" * 49, "a\n"])
def test_a_name_cannot_leave_the_models_folder(catalog, name):
    with pytest.raises(CheckpointError, match="cannot name a checkpoint"):
        catalog.folder(name)


def test_a_full_disk_leaves_no_half_checkpoint(catalog, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CheckpointError, match="No space left"):
        republish(catalog, "new")
    assert sorted(path.name for path in catalog.root.iterdir()) == ["robot", "sailor"]


def test_removing_from_a_read_only_volume_gives_one_line(catalog, monkeypatch):
    def read_only(*_):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(os, "mkdir", read_only)
    with pytest.raises(CheckpointError, match="Read-only"):
        catalog.remove("sailor")
    assert "sailor" in catalog.names()


@pytest.mark.parametrize("file", ["manifest.json", "weights.safetensors", "tokenizer.model"])
@pytest.mark.parametrize("harm", ["missing", "cut", "empty"])
def test_a_damaged_file_is_named(catalog, file, harm):
    path = catalog.folder("sailor") / file
    content = path.read_bytes()
    path.unlink()
    if harm != "missing":
        path.write_bytes(content[:-20] if harm == "cut" else b"")
    with pytest.raises(CheckpointError, match=f"'sailor' is damaged .*{file}"):
        LoadedModel.of(load(catalog, "sailor"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format=99), "newer backchat"),
        (lambda fields: fields["model"].update(width=4096), "do not fit its manifest"),
        (lambda fields: fields["model"].update(cell="tape"), "model.cell"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(catalog, change, message):
    edit_manifest(catalog.folder("sailor"), change)
    with pytest.raises(CheckpointError, match=message):
        LoadedModel.of(load(catalog, "sailor"))


def test_the_starter_fits_in_the_package(catalog, starter):
    assert sum(file.stat().st_size for file in catalog.folder("starter").iterdir()) <= 50e6
    assert starter.checkpoint.manifest.languages == ["en", "zh"]
