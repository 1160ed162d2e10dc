"""Finds checkpoints by name. Free of torch, so that listing them is quick."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from engine.checkpoints.folder import replace_durably
from engine.checkpoints.manifest import (
    BANK,
    ENCODER,
    FORMAT,
    MANIFEST,
    TOKENIZER,
    WEIGHTS,
    Manifest,
)
from engine.errors import CheckpointError, first_problem

STARTER = "starter"
SCRATCH = "none"
"""Stands for no checkpoint, so none may be called that."""
_STARTER_FOLDER = Path(__file__).parent.parent / STARTER
_NAME = re.compile(r"\w[\w.-]*")
MAX_BYTES, _MANIFEST_BYTES = 2**30, 2**24
_NAME_BYTES = 48  # a name has to fit in a chat button's 64 bytes of data


def is_valid_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and len(name.encode()) <= _NAME_BYTES


def check_name(name: str) -> None:
    if not is_valid_name(name):
        raise CheckpointError(
            f"{name[:60]!r} cannot name a checkpoint; use up to {_NAME_BYTES} letters, "
            "digits, '-', '_' or '.'",
            "bad_name",
        )


def damaged(name: str, reason: str) -> CheckpointError:
    return CheckpointError(
        f"Checkpoint {name!r} is damaged ({reason}); copy it or train it again, or choose another",
        "damaged",
        name=name,
    )


class Catalog:
    """The shipped starter and the checkpoints in one folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, name: str) -> Path:
        check_name(name)
        return _STARTER_FOLDER if name == STARTER else self.root / name

    def names(self) -> list[str]:
        found = {path.parent.name for path in self.root.glob(f"*/{MANIFEST}")}
        return [STARTER, *sorted(filter(is_valid_name, found - {STARTER}))]

    def existing(self, name: str) -> Path:
        folder = self.folder(name)
        if not folder.is_dir():
            names = ", ".join(self.names())
            text = f"There is no checkpoint named {name!r}; choose one of: {names}"
            raise CheckpointError(text, "unknown", name=name, names=names)
        return folder

    def check_can_publish(self, name: str) -> None:
        if self.folder(name).exists() or name in (STARTER, SCRATCH):
            raise CheckpointError(
                f"The name {name!r} is taken, and checkpoints are never overwritten; choose another"
            )
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            raise self.unwritable(error) from None

    def unwritable(self, error: OSError) -> CheckpointError:
        return CheckpointError(
            f"Cannot write to {self.root} ({error.strerror}); make room there or set BACKCHAT_HOME"
        )

    def read(self, name: str, file: str, limit: int) -> bytes:
        path = self.existing(name) / file
        with suppress(OSError):
            if path.stat().st_size > limit:
                raise CheckpointError(
                    f"The {file} of {name!r} is over the limit of {limit >> 20:,} MiB; "
                    "copy it again, or train a smaller model",
                    "too_large",
                    name=name,
                )
            if path.is_file():  # a pipe or a device might never end
                return path.read_bytes()
        raise damaged(name, f"{file} is missing or unreadable")

    def read_verified(self, name: str, file: str, limit: int, sha256: str) -> bytes:
        content = self.read(name, file, limit)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise damaged(name, f"{file} does not match its checksum")
        return content

    def manifest(self, name: str) -> Manifest:
        try:
            fields = json.loads(self.read(name, MANIFEST, _MANIFEST_BYTES))
            if fields["format"] > FORMAT:
                raise CheckpointError(
                    f"Checkpoint {name!r} was written by a newer backchat; upgrade to use it",
                    "newer",
                    name=name,
                )
            return Manifest.model_validate(fields)
        except ValidationError as error:
            raise damaged(name, "{}: {}: {}".format(MANIFEST, *first_problem(error))) from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise damaged(name, f"{MANIFEST} is unreadable") from None

    def verified(self, name: str) -> Manifest:
        """The manifest, once each file has been checked against it."""
        manifest = self.manifest(name)
        checksums = {
            WEIGHTS: manifest.weights_sha256,
            TOKENIZER: manifest.tokenizer_sha256,
            BANK: manifest.bank_sha256,
        }
        for file, sha256 in checksums.items():
            if sha256:
                self.read_verified(name, file, MAX_BYTES, sha256)
        if manifest.encoder_sha256:
            with self.inside(name) as own:
                if own.verified(ENCODER).weights_sha256 != manifest.encoder_sha256:
                    raise damaged(ENCODER, "it is another checkpoint's")
        return manifest

    @contextmanager
    def inside(self, name: str) -> Iterator["Catalog"]:
        """For reading a voice's encoder, whose faults are then told as the voice's."""
        try:
            yield Catalog(self.existing(name))
        except CheckpointError:
            raise damaged(name, f"its {ENCODER} folder is missing or changed") from None

    def share(self, name: str) -> None:
        """Lifts the private mark, the one thing in a checkpoint that may change."""
        manifest = self.manifest(name).model_copy(update={"private": False})
        try:
            replace_durably(self.folder(name) / MANIFEST, manifest.serialize())
        except OSError as error:
            raise self.unwritable(error) from None

    def remove(self, name: str) -> None:
        if name == STARTER:
            raise CheckpointError("The starter is part of the package and cannot be removed")
        folder = self.existing(name)
        try:
            # Moved aside first, so that nobody sees half a checkpoint.
            trash = Path(tempfile.mkdtemp(prefix=".removing-", dir=self.root))
            folder.rename(trash / name)
            shutil.rmtree(trash)
        except OSError as error:
            raise CheckpointError(
                f"Cannot remove {folder} ({error.strerror}); check that you may write there"
            ) from None
