"""Prepares corpus files, and gathers the training and validation dialogues of a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from engine.errors import BackchatError
from engine.text.files import open_text
from training.data.cleaning import Cleaner, PrepareOptions
from training.data.dialogues import Dialogue, no_replies_by, parse_dialogues
from training.data.folder import (
    CONSENT,
    META,
    SPLITS,
    Meta,
    PrepareReport,
    publish,
    read_meta,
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
    return BackchatError(f"{problem} {advice}")


def prepare(
    paths: Sequence[Path],
    out: Path,
    options: PrepareOptions,
    held_out: Sequence[int] = (VALID, TEST),
    keep_repeats: bool = False,
) -> PrepareReport:
    """Writes a prepared folder in two passes: clean; then drop repeats and split."""
    report = PrepareReport()
    cleaner = Cleaner(options, report)
    with opened(paths, options.encoding) as groups:
        groups = [_without_outputs(group, out) for group in groups]
        readings, report.ignored_files = detect_inputs(groups, options.format)
        with staging(out) as stage:
            spool = Spool(stage / "spool", (d for r in readings for d in cleaner.dialogues(r)))
            if not len(spool.replies):
                if options.speaker and report.dropped["another speaker"]:
                    raise no_replies_by(options.speaker, cleaner.speakers)
                raise _nothing_left(report)
            replies = (
                spool.replies if keep_repeats else drop_repeats(spool, report, options.reply_cap)
            )
            labels = split(spool, replies, held_out, options.held_share)
            spool.write(labels, {label: stage / name for label, name in _FILES.items()})
            for label, name in _FILES.items():
                report.pairs[Path(name).stem] = int(np.count_nonzero(labels == label))
            meta = Meta(
                sources=report.sources,
                pairs=report.pairs,
                private=report.private,
                report=report.as_json(),
            )
            publish(stage, out, meta)
    return report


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


def _holds_private_lines(path: Path) -> bool:
    """An export's lines may have been added to a folder that is otherwise public."""
    with open_text(path, "utf-8-sig") as lines:
        # Few lines hold the key, and parsing them all would take far longer.
        marked = (line if '"private"' in line else "" for line in lines)
        return any(dialogue.private for dialogue in parse_dialogues(marked, str(path)))


def _has_replies(path: Path, speaker: str | None = None) -> bool:
    return path.is_file() and any(_DialogueFiles([(path, speaker)]))


def _own_split(folder: Path, name: str) -> list[Path]:
    """A folder that somebody else has split keeps its splits, and its test set stays unread."""
    return sorted(folder.glob(f"{name}*")) if folder.is_dir() else []


def gather(files: CorpusFiles, scratch: Path) -> Corpus:
    """Prepared folders are used as they are; anything else is prepared into `scratch`."""
    train, held = _DialogueFiles(), _DialogueFiles()
    corpus = Corpus(train, held)
    valid, options, speaker = files.valid, files.options, files.options.speaker
    raw: list[Path] = []
    raw_valid = (_own_split(valid, _VALID) or [valid]) if valid else []
    for path in files.paths:
        if not ((path / META).is_file() and (path / _TRAIN).is_file()):
            own = _own_split(path, _TRAIN)
            raw += own or [path]
            raw_valid += _own_split(path, _VALID) if own and not valid else []
            continue
        meta = read_meta(path)
        splits = filter(Path.is_file, (path / _TRAIN, path / _VALID))
        corpus.private |= meta.private or any(map(_holds_private_lines, splits))
        if speaker and not _has_replies(path / _TRAIN, speaker):
            everyone = _DialogueFiles([(path / _TRAIN, None)])
            raise no_replies_by(speaker, Counter(n for d in everyone for n in d.speakers))
        if valid or _has_replies(path / _VALID, speaker):
            train.files.append((path / _TRAIN, speaker))
            held.files += [] if valid else [(path / _VALID, speaker)]
            corpus.sources += meta.sources or [path.name]
        else:
            raw.append(path / _TRAIN)
    if raw:
        report = prepare(raw, scratch / "train", options, () if raw_valid else (VALID,))
        train.files.append((scratch / "train" / _TRAIN, None))
        held.files.append((scratch / "train" / _VALID, None))
        corpus.sources += report.sources
        corpus.private |= report.private
        corpus.notes += report.lines()
    if raw_valid:
        report = prepare(raw_valid, scratch / "valid", options, (), keep_repeats=True)
        held.files.append((scratch / "valid" / _TRAIN, None))
        corpus.private |= report.private
        corpus.notes += [f"Validation: {line}" for line in report.lines()[:-1]]
    if not any(held):
        corpus.valid = train
        corpus.notes.append("There is only one pair, so it also serves for validation.")
    if corpus.private:
        corpus.notes.append(CONSENT)
    return corpus
