"""A prepared folder: three dialogue files, and `meta.json` with the report on them."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, cast

from pydantic import BaseModel, ValidationError

from engine.errors import BackchatError, first_problem
from engine.text.files import File, open_bytes, open_text
from training.data.readers.formats import PUBLISHED
from training.data.readers.source import BrokenRow

_CONSENT = "This holds a chat export: everyone in the chat must agree before you train on it. "
_PRIVATE = "A model made from this data is private until you run `backchat models share` on it."
_LOCATED, _SHOWN = 100, 5

FORMAT = 1
META = "meta.json"
SPLITS = ("train.jsonl", "valid.jsonl", "test.jsonl")


@dataclass
class InputSummary:
    files: list[str]
    format: str
    encoding: str
    pairs: int
    published: bool
    """In the layout of a published corpus."""


def _pairs(count: int) -> str:
    return f"{count:,} pair{'s' * (count != 1)}"


def _listed(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts if count)


def _first_few(items: list[str], total: int, separator: str = ", ") -> str:
    more = f" and {total - _SHOWN:,} more" if total > _SHOWN else ""
    return separator.join(items[:_SHOWN]) + more


def privacy_warning(private: bool, has_export: bool) -> str | None:
    return _CONSENT * has_export + _PRIVATE if private else None


def secrets_line(secrets: Counter[str]) -> str:
    kinds = _listed(secrets.most_common())
    return f"Turns dropped for asking for or giving a secret ({secrets.total():,}): {kinds}."


@dataclass
class PrepareReport:
    """What was read, dropped and kept. In pairs, `read` is `kept` plus everything `dropped`."""

    inputs: list[InputSummary] = field(default_factory=list)
    ignored_files: list[str] = field(default_factory=list)
    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    pairs: dict[str, int] = field(default_factory=dict)
    """Those kept, by split."""
    skipped: Counter[str] = field(default_factory=Counter)
    """What never made a pair."""
    removed: Counter[str] = field(default_factory=Counter)
    """Pieces taken out of turns."""
    secrets: Counter[str] = field(default_factory=Counter)
    """Turns that asked for or gave one, by kind."""
    broken_rows: int = 0
    broken: list[BrokenRow] = field(default_factory=list)
    """The first of them."""
    reply_cap: int = 0
    capped: dict[str, int] = field(default_factory=dict)
    """The commonest replies over the cap, and how often each came."""
    private: bool = False
    has_export: bool = False

    @property
    def warning(self) -> str | None:
        return privacy_warning(self.private, self.has_export)

    @property
    def kept(self) -> int:
        return sum(self.pairs.values())

    @property
    def sources(self) -> list[str]:
        return [name for one in self.inputs for name in one.files]

    def add_broken(self, row: BrokenRow) -> None:
        self.broken_rows += 1
        if len(self.broken) < _LOCATED:
            self.broken.append(row)

    def as_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "inputs": [asdict(one) for one in self.inputs],
            "broken": [asdict(row) for row in self.broken],
            "dropped": +self.dropped,
            "kept": self.kept,
            "warning": self.warning,
        }

    def problems(self) -> list[str]:
        places = [f"{row.file}, {row.place}: {row.problem}" for row in self.broken]
        details = {
            "Files not read": _first_few(self.ignored_files, len(self.ignored_files)),
            f"Broken rows ({self.broken_rows:,})": _first_few(places, self.broken_rows, "; "),
            "Skipped": _listed(self.skipped.most_common()),
            "Removed from the text": _listed(self.removed.most_common()),
            f"Pairs dropped ({self.dropped.total():,})": _listed(self.dropped.most_common()),
            f"Replies capped at {self.reply_cap:,}": _listed(
                (repr(reply[:30]), count) for reply, count in self.capped.items()
            ),
        }
        lines = [f"{title}: {detail}." for title, detail in details.items() if detail]
        return lines + [secrets_line(self.secrets)] * bool(self.secrets)

    def lines(self) -> list[str]:
        inputs = [f"{' + '.join(i.files)} ({i.format}, {i.encoding})" for i in self.inputs]
        return [
            f"Read {_pairs(self.read)} from {_first_few(inputs, len(inputs))}.",
            *self.problems(),
            f"Kept {_pairs(self.kept)}: {_listed(self.pairs.items())}.",
        ]


class Meta(BaseModel):
    format: int = FORMAT
    sources: list[str] = []
    pairs: dict[str, int] = {}
    private: bool = False
    without_secrets: bool = False
    complete: bool = True
    """False while the files are being swapped, so that a crash cannot mix old and new splits."""
    sha256: dict[str, str] = {}
    """Of the files as they were written: only those may be replaced."""
    report: dict[str, Any] = {}


def _parse(file: File) -> Meta:
    with open_text(file, "utf-8-sig") as text:
        content = text.read()
    try:
        return Meta.model_validate_json(content)
    except ValidationError as error:
        raise BackchatError("Correct {} ({} {})".format(file, *first_problem(error))) from None


def read_meta(folder: File) -> Meta:
    meta = _parse(folder / META)
    if meta.format > FORMAT:
        raise BackchatError(f"{folder} was prepared by a newer backchat; upgrade this one")
    if not meta.complete:
        raise BackchatError(f"Preparing {folder} was interrupted; run backchat prepare again")
    return meta


def _sha256(file: File) -> str:
    with open_bytes(file) as stream:
        return hashlib.file_digest(cast(BufferedIOBase, stream), "sha256").hexdigest()


def _meta_of_split(file: File) -> Meta | None:
    """None unless the file is as `prepare` wrote it: anything may have been added since."""
    folder = cast(File, file.parent)
    if file.name not in SPLITS or not (folder / META).is_file():
        return None
    meta = read_meta(folder)
    return meta if meta.sha256.get(file.name) == _sha256(file) else None


def is_published(file: File) -> bool:
    """Whether this is a split that was made only of published corpora."""
    meta = _meta_of_split(file)
    if meta is None or meta.private:
        return False
    # Before 0.4.0 only exports were marked private, so there the format has to tell.
    inputs = meta.report.get("inputs") or [{}]
    return all(one.get("published", one.get("format") in PUBLISHED) for one in inputs)


def is_without_secrets(file: File) -> bool:
    meta = _meta_of_split(file)
    return meta is not None and meta.without_secrets


def _check_replaceable(out: Path) -> None:
    meta = Meta()
    with suppress(BackchatError):
        meta = _parse(out / META)
    for name in (*SPLITS, META):
        path = out / name
        if path.exists() and not (
            meta.sha256
            and (name == META or not meta.complete or meta.sha256.get(name) == _sha256(path))
        ):
            raise BackchatError(
                f"{path} was not written by prepare, or was changed since; "
                "move it, or choose another --out"
            )


@contextmanager
def spool_file(out: Path) -> Iterator[IO[bytes]]:
    """A file on the same disk as `out`. It has no name, so not even a kill leaves it behind."""
    try:
        _check_replaceable(out)
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        with tempfile.TemporaryFile(dir=nearest) as file:
            yield file
    except OSError as error:
        raise BackchatError(
            f"Cannot write to {out} ({error.strerror}); free some space, or choose another folder"
        ) from None


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """A folder inside `out` that only its owner can read. A failure removes the folders made."""
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".preparing-", dir=out) as name:
            yield Path(name)
    except BaseException:
        with suppress(OSError):
            for name in (*SPLITS, META) if made else ():
                (out / name).unlink(missing_ok=True)
            for folder in made:
                folder.rmdir()
        raise


def publish(stage: Path, out: Path, meta: Meta) -> None:
    def move(name: str) -> None:
        if meta.private:
            (stage / name).chmod(0o600)
        (stage / name).replace(out / name)

    def write_meta(complete: bool) -> None:
        marked = meta.model_copy(update={"complete": complete, "sha256": hashes})
        (stage / META).write_text(marked.model_dump_json(indent=2), encoding="utf-8")
        move(META)

    hashes = {name: _sha256(stage / name) for name in SPLITS}
    _check_replaceable(out)
    # A folder that holds anything else is the user's, and keeps its permissions.
    if meta.private and {path.name for path in out.iterdir()} <= {*SPLITS, META, stage.name}:
        with suppress(PermissionError):
            out.chmod(0o700)
    write_meta(complete=False)
    for name in SPLITS:
        move(name)
    write_meta(complete=True)
