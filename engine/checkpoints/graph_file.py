"""A checkpoint's ONNX graphs. They hold no weights, so checkpoints of one shape share them."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from engine.checkpoints.catalog import STARTER
from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.manifest import GRAPHS
from engine.checkpoints.weights import names_of
from engine.model.config import ModelConfig

if TYPE_CHECKING:
    from engine.model.seq2seq import Seq2Seq

Graphs = Mapping[str, tuple[bytes, list[str]]]
"""By name, each graph and the initializers that it has to be given."""
_VERSION = 1
"""Raise it when a graph's inputs, outputs or results change; older graphs are then made anew."""
_INDEX, _CACHE = "index.json", ".graphs"
_MOST_BYTES = 2**25


def _key(config: ModelConfig, weights: Mapping[str, Any]) -> str:
    shapes = sorted((name, list(weights[name].shape)) for name in names_of(weights))
    described = json.dumps([_VERSION, config.model_dump(exclude_defaults=True), shapes])
    return hashlib.sha256(described.encode()).hexdigest()[:32]


def exported(model: "Seq2Seq") -> bytes:
    """The file for a model. Needs torch and onnx; may raise NotImplementedError, as `export`."""
    from engine.export.programs import export

    graphs, file = export(model), io.BytesIO()
    index = {name: weights for name, (_, weights) in graphs.items()}
    members = {f"{name}.onnx": graph for name, (graph, _) in graphs.items()}
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _key(model.config, model.state_dict()).encode()
        for name, content in {_INDEX: json.dumps(index).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _parse(file: Path | io.BytesIO, key: str) -> Graphs | None:
    """None unless it is there, whole, and made for this shape by this version."""
    unfit = OSError, ValueError, KeyError, AttributeError, RuntimeError, EOFError, zlib.error
    with suppress(zipfile.BadZipFile, *unfit), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if archive.comment == key.encode() and size <= _MOST_BYTES:
            index = json.loads(archive.read(_INDEX))
            return {name: (archive.read(f"{name}.onnx"), names) for name, names in index.items()}
    return None


def graphs_for(checkpoint: Checkpoint, weights: Mapping[str, Any]) -> Graphs:
    """Its own or the starter's, if they fit; otherwise they are made once, into a cache."""
    catalog, key = checkpoint.catalog, _key(checkpoint.manifest.model, weights)
    folder = catalog.folder(checkpoint.name)
    cached = folder.parent / _CACHE / f"{key}.zip"
    for path in filter(Path.is_file, [folder / GRAPHS, catalog.folder(STARTER) / GRAPHS, cached]):
        if graphs := _parse(path, key):
            return graphs
    content = exported(checkpoint.build_model())
    # Where the folder is read-only, they are made at each load. Processes that race write the same.
    with suppress(OSError):
        cached.parent.mkdir(exist_ok=True)
        draft = cached.with_suffix(f".{uuid4().hex}")
        draft.write_bytes(content)
        draft.replace(cached)
    graphs = _parse(io.BytesIO(content), key)
    assert graphs
    return graphs
