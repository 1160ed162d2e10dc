"""Gathers a run's training and validation dialogues from prepared folders and raw files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine.text.files import open_text
from training.data.dialogues import Dialogue, no_replies_by, parse_dialogues
from training.data.prepare.choose import VALID
from training.data.prepare.collect import Options
from training.data.prepare.folder import META, SPLITS, read_meta
from training.data.prepare.report import CONSENT
from training.data.prepare.run import prepare

_TRAIN, _VALID, _ = SPLITS


@dataclass
class Corpus:
    train: Iterable[Dialogue] = ()
    valid: Iterable[Dialogue] = ()
    """Both can be iterated many times."""
    sources: list[str] = field(default_factory=list)
    private: bool = False
    notes: list[str] = field(default_factory=list)
    """Lines to show the user."""


@dataclass
class _Stream:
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
    return path.is_file() and any(_Stream([(path, speaker)]))


def _is_prepared(path: Path) -> bool:
    return (path / META).is_file() and (path / _TRAIN).is_file()


def _own_split(folder: Path, name: str) -> list[Path]:
    """A folder that somebody else has split keeps its splits, and its test set stays unread."""
    return sorted(folder.glob(f"{name}*")) if folder.is_dir() else []


def gather(
    paths: Sequence[Path],
    scratch: Path,
    *,
    valid: Path | None = None,
    speaker: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    valid_share: float | None = None,
) -> Corpus:
    """Prepared folders are used as they are; anything else is prepared into `scratch`."""
    train, held = _Stream(), _Stream()
    corpus, options = (
        Corpus(train, held),
        Options(format, encoding, speaker, held_share=valid_share),
    )
    raw: list[Path] = []
    raw_valid = (_own_split(valid, _VALID) or [valid]) if valid else []
    for path in paths:
        if not _is_prepared(path):
            own = _own_split(path, _TRAIN)
            raw += own or [path]
            raw_valid += _own_split(path, _VALID) if own and not valid else []
            continue
        meta = read_meta(path)
        splits = filter(Path.is_file, (path / _TRAIN, path / _VALID))
        corpus.private |= meta.private or any(map(_holds_private_lines, splits))
        if speaker and not _has_replies(path / _TRAIN, speaker):
            everyone = _Stream([(path / _TRAIN, None)])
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
