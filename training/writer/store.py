"""Publishes writers atomically, and loads them without unpickling."""

import json
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel

from engine.checkpoints.catalog import Catalog, check_name
from engine.checkpoints.checkpoint import storable
from engine.checkpoints.folder import write_atomically
from engine.checkpoints.manifest import MANIFEST, WEIGHTS
from engine.errors import BackchatError
from training.writer.model import Writer

FORMAT = 1


class WriterManifest(BaseModel):
    format: int
    scores: dict[str, float]
    width: int
    words: list[str]


def publish(root: Path, name: str, writer: Writer, scores: dict[str, float]) -> None:
    Catalog(root).check_can_publish(name)
    manifest = WriterManifest(format=FORMAT, scores=scores, width=writer.width, words=writer.words)
    state = storable(writer)
    files = {WEIGHTS: safetensors.torch.save(state), MANIFEST: manifest.model_dump_json().encode()}
    try:
        write_atomically(root / name, files)
    except OSError as error:
        raise Catalog(root).unwritable(error) from None


def load(root: Path, name: str) -> Writer:
    """On the CPU, which writes a word at a time as fast as anyone reads."""
    check_name(name)
    folder = root / name
    if not folder.is_dir():
        others = ", ".join(sorted(path.parent.name for path in root.glob(f"*/{MANIFEST}")))
        advice = f"choose one of: {others}" if others else "make one with backchat writer train"
        raise BackchatError(f"There is no writer named {name!r}; {advice}")
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise BackchatError(f"Writer {name!r} was made by a newer backchat; upgrade to use it")
        manifest = WriterManifest.model_validate(fields)
        state = safetensors.torch.load((folder / WEIGHTS).read_bytes())
        # Built without storage, so that a manifest cannot ask for more memory than its weights.
        with torch.device("meta"):
            vectors = torch.empty(len(manifest.words), state["vectors"].shape[-1])
            writer = Writer(manifest.words, vectors, manifest.width)
        writer.load_state_dict(state, assign=True)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError):
        raise BackchatError(
            f"Writer {name!r} is damaged; delete {folder} and train it again"
        ) from None
    return writer.eval()
