"""Gathers a run's training and validation dialogues from files and prepared folders."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from engine.errors import BackchatError, first_problem
from engine.text.files import read_text
from training.dialogues import Dialogue, read_dialogues

_VALID_SHARE, _VALID_PAIRS = 0.05, 2000


class Meta(BaseModel):
    """A prepared folder's `meta.json`."""

    sources: list[str] = []
    private: bool = False


@dataclass
class Corpus:
    train: Iterable[Dialogue] = ()
    valid: Iterable[Dialogue] = ()
    sources: list[str] = field(default_factory=list)
    private: bool = False
    notes: list[str] = field(default_factory=list)


def count_pairs(dialogues: Iterable[Dialogue]) -> int:
    return sum(len(dialogue.learn) for dialogue in dialogues)


def split(dialogues: list[Dialogue]) -> tuple[list[Dialogue], list[Dialogue]]:
    """Hold out whole dialogues at random, with every copy of them, so that nothing leaks."""
    wanted = min(_VALID_PAIRS, _VALID_SHARE * count_pairs(dialogues))
    distinct = list({dialogue.turns: dialogue for dialogue in dialogues}.values())
    random.Random(0).shuffle(distinct)
    valid: list[Dialogue] = []
    for dialogue in distinct:
        # One very long dialogue must not take most of the corpus with it.
        if (
            wanted > 0
            and len(dialogue.learn) <= max(1, 3 * wanted)
            and len(distinct) > len(valid) + 1
        ):
            valid.append(dialogue)
            wanted -= len(dialogue.learn)
    if not valid:
        return _split_tails(dialogues)
    held = {dialogue.turns for dialogue in valid}
    return [dialogue for dialogue in dialogues if dialogue.turns not in held], valid


def _split_tails(dialogues: list[Dialogue]) -> tuple[list[Dialogue], list[Dialogue]]:
    """For a corpus of a few long dialogues: hold out the last replies of each."""
    train, valid = [], []
    for dialogue in dialogues:
        cut = len(dialogue.learn) - max(1, int(_VALID_SHARE * len(dialogue.learn)))
        train.append(Dialogue(dialogue.turns, dialogue.learn[:cut]))
        valid.append(Dialogue(dialogue.turns, dialogue.learn[cut:]))
    return train, valid


def _read_meta(path: Path) -> Meta:
    try:
        return Meta.model_validate_json(read_text(path)) if path.exists() else Meta()
    except ValidationError as error:
        raise BackchatError("Correct {} ({} {})".format(path, *first_problem(error))) from None


def spoken_by(dialogues: list[Dialogue], speaker: str) -> list[Dialogue]:
    """Only this person's replies are learned; the others' turns stay as context."""
    wanted = speaker.strip().casefold()
    kept = []
    for d in dialogues:
        learn = tuple(
            i for i in d.learn if d.speakers and d.speakers[i].strip().casefold() == wanted
        )
        if learn:
            kept.append(replace(d, learn=learn))
    if not kept:
        names = Counter(name for dialogue in dialogues for name in dialogue.speakers)
        known = ", ".join(repr(name) for name, _ in names.most_common(10))
        advice = f"choose one of {known}" if names else 'give each dialogue a "speakers" list'
        raise BackchatError(f"There are no replies by {speaker!r}; {advice}")
    return kept


def gather(
    paths: Sequence[Path],
    scratch: Path,
    *,
    valid: Path | None = None,
    speaker: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> Corpus:
    corpus = Corpus()
    train: list[Dialogue] = []
    held: list[Dialogue] = []
    for path in paths:
        if path.is_dir():
            meta = _read_meta(path / "meta.json")
            train += read_dialogues(path / "train.jsonl")
            if (path / "valid.jsonl").exists():
                held += read_dialogues(path / "valid.jsonl")
            corpus.sources += meta.sources or [path.name]
            corpus.private |= meta.private
        else:
            train += read_dialogues(path)
            corpus.sources.append(path.name)
    if valid:
        held = read_dialogues(valid)
    if speaker:
        train = spoken_by(train, speaker)
        held = held and spoken_by(held, speaker)
    if not held:
        train, held = split(train)
    return replace(corpus, train=train, valid=held)
