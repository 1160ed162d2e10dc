"""Prepares corpus files, and gathers the training and validation dialogues of a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from engine.errors import BackchatError
from engine.text.files import open_text
from training.data.cleaning import Cleaner, PrepareOptions, without_secrets
from training.data.dialogues import Dialogue, no_replies_by, parse_dialogues, write_dialogues
from training.data.folder import (
    META,
    SPLITS,
    Meta,
    PrepareReport,
    is_published,
    is_without_secrets,
    privacy_warning,
    publish,
    read_meta,
    secrets_line,
    spool_file,
    staging,
)
from training.data.readers.formats import detect_inputs
from training.data.readers.source import PathContents, opened
from training.data.splitting import TEST, TRAIN, VALID, Spool, drop_repeats, split

_FILES = dict(zip((TRAIN, VALID, TEST), SPLITS, strict=True))
_TRAIN, _VALID, _ = SPLITS


def _without_outputs(group: PathContents, out: Path) -> PathContents:
    """An earlier run's output may lie inside an input folder."""
    outputs = {str((out / name).resolve()) for name in SPLITS}
    sources = [source for source in group.sources if source.identity not in outputs]
    if not sources:
        raise BackchatError(f"This would overwrite {group.sources[0]}; choose another --out")
    return replace(group, sources=sources)


def _nothing_left(report: PrepareReport) -> BackchatError:
    formats = ", ".join(dict.fromkeys(one.format for one in report.inputs)) or "empty"
    names = ", ".join((report.sources or report.ignored_files)[:3])
    problem = " ".join([f"No pairs are left of {names} (read as {formats}).", *report.problems()])
    advice = "A dialogue needs two turns; check the file, or name its --format"
    if report.dropped["secret"]:
        advice = "Add other dialogues, or --keep-secrets if these hold none"
    return BackchatError(f"{problem} {advice}")


def _prepare(
    paths: Sequence[Path],
    out: Path,
    options: PrepareOptions,
    held_out: Sequence[int],
    keep_repeats: bool,
) -> PrepareReport:
    report = PrepareReport()
    cleaner = Cleaner(options, report)
    with opened(paths, options.encoding) as groups, spool_file(out) as file:
        groups = [_without_outputs(group, out) for group in groups]
        readings, report.ignored_files = detect_inputs(groups, options.format)
        spool = Spool(file, (d for r in readings for d in cleaner.dialogues(r)))
        if not len(spool.replies):
            if options.speaker and report.dropped["another speaker"]:
                raise no_replies_by(options.speaker, cleaner.speakers)
            raise _nothing_left(report)
        replies = spool.replies if keep_repeats else drop_repeats(spool, report, options.reply_cap)
        labels = split(spool, replies, held_out, options.held_share)
        for label, name in _FILES.items():
            report.pairs[Path(name).stem] = int(np.count_nonzero(labels == label))
        meta = Meta(
            sources=report.sources,
            pairs=report.pairs,
            private=report.private,
            without_secrets=not options.keep_secrets,
            report=report.as_json(),
        )
        with staging(out) as stage:
            spool.write(labels, {label: stage / name for label, name in _FILES.items()})
            publish(stage, out, meta)
    return report


def prepare(
    paths: Sequence[Path],
    out: Path,
    options: PrepareOptions,
    held_out: Sequence[int] = (VALID, TEST),
    keep_repeats: bool = False,
) -> PrepareReport:
    """Writes a prepared folder in two passes: clean; then drop repeats and split."""
    with suppress(MemoryError):
        return _prepare(paths, out, options, held_out, keep_repeats)
    # Raised only here, where the memory has been given back.
    names = ", ".join(map(str, paths[:3]))
    raise BackchatError(f"{names} needs more memory than there is; split it into smaller files")


@dataclass
class Corpus:
    train: Iterable[Dialogue] = ()
    valid: Iterable[Dialogue] = ()
    """Both can be iterated many times."""
    sources: list[str] = field(default_factory=list)
    private: bool = False
    notes: list[str] = field(default_factory=list)
    """Lines to show the user."""


@dataclass(frozen=True)
class CorpusFiles:
    """The files and prepared folders that the user named."""

    paths: Sequence[Path]
    valid: Path | None = None
    options: PrepareOptions = field(default_factory=PrepareOptions)


@dataclass
class _DialogueFiles:
    """Dialogue files, read anew on each pass; from each, perhaps only one speaker's replies."""

    files: list[tuple[Path, str | None]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Dialogue]:
        for path, speaker in self.files:
            with open_text(path, "utf-8-sig") as lines:
                for dialogue in parse_dialogues(lines, str(path)):
                    dialogue = dialogue.spoken_by(speaker) if speaker else dialogue
                    if dialogue.learn:
                        yield dialogue


def _has_replies(path: Path, speaker: str | None = None) -> bool:
    return path.is_file() and any(_DialogueFiles([(path, speaker)]))


def _own_split(folder: Path, name: str) -> list[Path]:
    """A folder that somebody else has split keeps its splits, and its test set stays unread."""
    return sorted(folder.glob(f"{name}*")) if folder.is_dir() else []


def _without_secrets(path: Path, copy: Path, found: Counter[str]) -> Path:
    """A copy without them, unless `prepare` took them out and the file has not changed since."""
    if not path.is_file() or is_without_secrets(path):
        return path
    copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_dialogues(copy, without_secrets(_DialogueFiles([(path, None)]), found))
    return copy


def gather(files: CorpusFiles, scratch: Path) -> Corpus:
    """Prepared folders keep their splits; anything else is prepared into `scratch`."""
    train, held = _DialogueFiles(), _DialogueFiles()
    corpus = Corpus(train, held)
    valid, options, speaker = files.valid, files.options, files.options.speaker
    raw: list[Path] = []
    raw_valid = (_own_split(valid, _VALID) or [valid]) if valid else []
    secrets, has_export = Counter[str](), False
    for number, path in enumerate(files.paths):
        if not ((path / META).is_file() and (path / _TRAIN).is_file()):
            own = _own_split(path, _TRAIN)
            raw += own or [path]
            raw_valid += _own_split(path, _VALID) if own and not valid else []
            continue
        meta = read_meta(path)
        has_export |= meta.report.get("has_export", meta.private)
        if speaker and not _has_replies(path / _TRAIN, speaker):
            everyone = _DialogueFiles([(path / _TRAIN, None)])
            raise no_replies_by(speaker, Counter(n for d in everyone for n in d.speakers))
        if not (valid or _has_replies(path / _VALID, speaker)):
            raw.append(path / _TRAIN)
            continue
        corpus.sources += meta.sources or [path.name]
        for name, split_files in [(_TRAIN, train), (_VALID, held)][: 1 if valid else 2]:
            file = path / name
            corpus.private |= not is_published(file)
            if not options.keep_secrets:
                file = _without_secrets(file, scratch / str(number) / name, secrets)
            split_files.files.append((file, speaker))
    corpus.notes += [secrets_line(secrets)] * bool(secrets)
    reports = []
    if raw:
        reports.append(prepare(raw, scratch / "train", options, () if raw_valid else (VALID,)))
        train.files.append((scratch / "train" / _TRAIN, None))
        held.files.append((scratch / "train" / _VALID, None))
        corpus.sources += reports[-1].sources
        corpus.notes += reports[-1].lines()
    if raw_valid:
        reports.append(prepare(raw_valid, scratch / "valid", options, (), keep_repeats=True))
        held.files.append((scratch / "valid" / _TRAIN, None))
        corpus.notes += [f"Validation: {line}" for line in reports[-1].lines()[:-1]]
    if not any(held):
        corpus.valid = train
        corpus.notes.append("There is only one pair, so it also serves for validation.")
    corpus.private |= any(report.private for report in reports)
    has_export |= any(report.has_export for report in reports)
    if warning := privacy_warning(corpus.private, has_export):
        corpus.notes.append(warning)
    return corpus
