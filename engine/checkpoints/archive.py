"""A checkpoint as one zip file, to move it to another host. Free of torch."""

import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from engine.checkpoints.catalog import MAX_BYTES, Catalog
from engine.checkpoints.checkpoint import load
from engine.checkpoints.folder import drafted
from engine.checkpoints.manifest import (
    BANK,
    ENCODER,
    GRAPHS,
    MANIFEST,
    TOKENIZER,
    WEIGHTS,
    Manifest,
)
from engine.errors import CheckpointError

_OWN = (MANIFEST, WEIGHTS, TOKENIZER, GRAPHS)
_FILES = (*_OWN, BANK, *(f"{ENCODER}/{file}" for file in _OWN))
"""Nothing else is written or read, so an archive cannot choose where its members go."""
_FIRST_NAME = 30  # where a zip file's first member is named
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def export_archive(catalog: Catalog, name: str, path: Path) -> Manifest:
    """The file appears whole or not at all, and only its owner can read it."""
    manifest, folder = catalog.verified(name), catalog.existing(name)
    if path.exists():
        raise CheckpointError(f"{path} is already there; remove it, or name another file")
    try:
        with tempfile.TemporaryDirectory(prefix=".exporting-", dir=path.parent) as scratch:
            (draft := Path(scratch, path.name)).touch(0o600)
            with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
                for file in (file for file in _FILES if (folder / file).is_file()):
                    archive.write(folder / file, file)
            draft.rename(path)
    except OSError as error:
        raise CheckpointError(f"Cannot write {path} ({error.strerror}); name another") from None
    return manifest


def is_archive(path: Path) -> bool:
    """True also of one that was cut short, so that it gets the right advice."""
    try:
        with path.open("rb") as file:
            return file.read(_FIRST_NAME + len(MANIFEST))[_FIRST_NAME:] == MANIFEST.encode()
    except OSError as error:
        raise CheckpointError(f"Cannot read {path} ({error.strerror}); check the path") from None


def _unpack(path: Path, draft: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in (member for member in archive.infolist() if member.filename in _FILES):
            if member.file_size > MAX_BYTES:
                raise CheckpointError(f"{member.filename} in {path} is over the limit of 1 GiB")
            (target := draft / member.filename).parent.mkdir(exist_ok=True)
            with archive.open(member) as packed, target.open("xb") as file:
                shutil.copyfileobj(packed, file)
                file.flush()
                os.fsync(file.fileno())


def import_archive(catalog: Catalog, path: Path, name: str) -> Manifest:
    """Each file is checked before the checkpoint appears. Its manifest stays as it is."""
    catalog.check_can_publish(name)
    try:
        with drafted(catalog.folder(name)) as draft:
            _unpack(path, draft)
            manifest = Catalog(draft.parent).verified(name)
            load(Catalog(draft.parent), name).read_weights()
    except (*_UNREADABLE, FileExistsError):
        raise CheckpointError(f"{path} is damaged or cut short; copy or export it again") from None
    except OSError as error:
        raise catalog.unwritable(error) from None
    return manifest
